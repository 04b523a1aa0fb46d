"""Exports the benchmark models, each with inputs and ONNX Runtime's outputs for them."""

import argparse
from functools import partial
from pathlib import Path

from case_folder import Tensors, create_once, write_data_sets
from zoo_networks import NETWORKS, Network, load_module

__all__ = ["DEFAULT_FOLDER", "NETWORKS", "case_path", "ensure_case", "load_module"]

DEFAULT_FOLDER = Path(__file__).parent / "zoo"


def case_path(name: str, batch: int | None = 1, zoo: Path = DEFAULT_FOLDER) -> Path:
    suffix = {None: "_dynamic", 1: ""}.get(batch, f"_b{batch}")
    return zoo / f"{name}{suffix}"


def ensure_case(name: str, batch: int | None = 1, zoo: Path = DEFAULT_FOLDER) -> Path:
    """Returns the model's folder, written first if need be. A batch of None is symbolic."""
    folder = case_path(name, batch, zoo)
    create_once(folder, partial(_write_case, NETWORKS[name], batch))
    return folder


def _write_case(network: Network, batch: int | None, folder: Path) -> None:
    data_sets = _make_data_sets(network, batch)
    if network.framework == "keras":
        import keras_networks

        keras_networks.export(network.load(), folder, batch)
    else:
        import torch_export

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="names: " + " ".join(NETWORKS))
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--batch", type=int, default=1, metavar="N", help="writes NAME_bN")
    size.add_argument(
        "--dynamic", action="store_true", help="symbolic batch and sequence; writes NAME_dynamic"
    )
    parser.add_argument("-o", dest="zoo", type=Path, default=DEFAULT_FOLDER, metavar="DIR")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NETWORKS]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(NETWORKS)}")
    if options.batch < 1:
        parser.error("--batch must be at least 1")

    for name in options.names or NETWORKS:
        ensure_case(name, None if options.dynamic else options.batch, options.zoo)


if __name__ == "__main__":
    main()
