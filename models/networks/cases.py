"""Where each of the zoo's networks lies as a case, and how it is exported."""

from functools import partial
from pathlib import Path

from models import ZOO
from models.cases.folder import Tensors, create_once, write_data_sets
from models.networks.catalog import NETWORKS, Network


def case_path(name: str, batch: int | None = 1, zoo: Path = ZOO) -> Path:
    suffix = {None: "_dynamic", 1: ""}.get(batch, f"_b{batch}")
    return zoo / f"{name}{suffix}"


def ensure_case(name: str, batch: int | None = 1, zoo: Path = ZOO) -> Path:
    """Returns the model's folder, written first if need be. A batch of None is symbolic."""
    folder = case_path(name, batch, zoo)
    create_once(folder, partial(_write_case, NETWORKS[name], batch))
    return folder


def _write_case(network: Network, batch: int | None, folder: Path) -> None:
    data_sets = _make_data_sets(network, batch)
    if network.framework == "keras":
        from models.networks import keras_networks

        keras_networks.export(network.load(), folder, batch)
    else:
        from models.cases import torch_export

        example = data_sets[-1]
        symbolic = dict.fromkeys(example, network.axes) if batch is None else {}
        torch_export.export(network.load(), folder, example, [network.output], symbolic)
    write_data_sets(folder, data_sets)


def _make_data_sets(network: Network, batch: int | None) -> list[Tensors]:
    if batch is not None:
        return [network.make_inputs(batch)]
    # First the pinned model's inputs, so that timings compare; then odd sizes.
    odd_sizes = (3, 37)[: len(network.axes)]
    return [network.make_inputs(1), network.make_inputs(*odd_sizes)]
