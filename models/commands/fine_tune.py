"""Fine-tunes pretrained models with dnnc and with PyTorch, and compares what they learn.

ResNet-18 learns to tell faces from backgrounds, on the 200 patches of "Labeled Faces in the Wild"
that scikit-image bundles. distilgpt2 learns the start of this project's architecture page, with
LoRA. Both runs take the same batches. ONNX Runtime then scores the file that dnnc has written, on
examples that were held out. dnnc passes if that loss has fallen, and by as much as PyTorch's to
within 5%.
"""

import argparse
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.parametrize import register_parametrization

from models import ROOT
from models.cases.folder import MODEL_FILE, Array, run_reference
from models.cases.torch_export import TensorsOnly
from models.command_line import choose
from models.training import networks
from models.training.checkout import use_dnnc


@dataclass(frozen=True)
class Recipe:
    task: networks.Task  # with all the examples, of which the last fifth is held out
    batch: int
    epochs: int
    options: dict[str, Any]  # of the session


def faces() -> Recipe:
    import skimage.data
    import timm

    order = np.random.default_rng(0).permutation(200)  # the first hundred are the faces
    patches = torch.from_numpy(skimage.data.lfw_subset()[order, np.newaxis]).float()
    images = torch.nn.functional.interpolate(4 * patches - 2, 64, mode="bilinear")
    # The running statistics stay fixed, since ONNX and PyTorch update the variance differently.
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=2).eval()
    task = networks.Task(network, images.repeat(1, 3, 1, 1).numpy(), np.where(order < 100, 1, 0))
    # Rounding sends the two runs apart, and a falling rate lets both settle.
    return Recipe(task, batch=8, epochs=3, options={"lr": 1e-4, "cosine_steps": 60})


def text() -> Recipe:
    import transformers

    name, lines, length = "distilbert/distilgpt2", 40, 32
    tokens = transformers.AutoTokenizer.from_pretrained(name).encode(
        (ROOT / "docs/architecture.md").read_text()[:8000], verbose=False
    )
    rows = np.reshape(tokens[: lines * (length + 1)], (lines, length + 1))
    rows = np.random.default_rng(0).permutation(rows)
    # This is in evaluation mode, since the two runs would draw different masks for dropout.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, use_cache=False
    )
    network = TensorsOnly(model, lambda it, ids: it(ids, attention_mask=ids >= 0).logits)
    task = networks.Task(network, rows[:, :-1].copy(), rows[:, 1:].copy())
    return Recipe(task, 4, 2, {"lr": 2e-3, "lora": 8, "only": "*.c_attn.weight"})


RECIPES = {"resnet18": faces, "distilgpt2": text}


class LowRankAddition(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, left: Array, right: Array) -> None:
        super().__init__()
        self.left, self.right = (torch.nn.Parameter(torch.from_numpy(it)) for it in (left, right))

    def forward(self, weight: Any) -> Any:
        return weight + self.left @ self.right


def add_lora(network: Any, start: Mapping[str, Array]) -> None:
    """With the matrices that dnnc starts from."""
    network.requires_grad_(False)
    for name in (it.removesuffix(".lora_left") for it in start if it.endswith(".lora_left")):
        layer, _, weight = name.rpartition(".")
        addition = LowRankAddition(start[f"{name}.lora_left"], start[f"{name}.lora_right"])
        register_parametrization(network.get_submodule(layer), weight, addition)


def cross_entropy(logits: Any, labels: Array) -> Any:
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, -2), torch.from_numpy(labels).flatten()
    )


def score(logits: Any, labels: Array) -> tuple[float, str]:
    loss = cross_entropy(logits, labels).item()
    return loss, f"{loss:.4f} ({np.mean(logits.argmax(-1).numpy() == labels):.1%} right)"


def compare(name: str, dnnc: Any, flags: list[str], folder: Path) -> bool:
    torch.manual_seed(0)
    recipe = RECIPES[name]()
    network = recipe.task.network
    data, labels = (
        it.reshape(-1, recipe.batch, *it.shape[1:]) for it in (recipe.task.data, recipe.task.labels)
    )
    trained = len(data) * 4 // 5

    def held_out_in_pytorch() -> tuple[float, str]:
        with torch.no_grad():
            logits = network(torch.from_numpy(data[trained:]).flatten(0, 1))
        return score(logits, np.concatenate(labels[trained:]))

    source = folder / "pretrained.onnx"
    networks.export(network, data[0], source)
    before, before_text = held_out_in_pytorch()
    session = dnnc.TrainingSession(
        source, "cross-entropy", optimizer="adamw", flags=flags, **recipe.options
    )
    if "lora" in recipe.options:
        add_lora(network, session.get_parameters())
    learners = [it for it in network.parameters() if it.requires_grad]
    optimizer = torch.optim.AdamW(learners, lr=recipe.options["lr"], fused=True)
    last = recipe.options.get("cosine_steps", math.inf)
    for step, batch in enumerate([*range(trained)] * recipe.epochs):
        optimizer.param_groups[0]["lr"] = (
            recipe.options["lr"] * math.cos(step / last * math.pi / 2) ** 2
        )
        session.step({"data": data[batch]}, labels[batch])
        optimizer.zero_grad()
        cross_entropy(network(torch.from_numpy(data[batch])), labels[batch]).backward()
        optimizer.step()
    session.save(folder / MODEL_FILE)
    logits = np.concatenate(
        [run_reference(folder, {"data": it})["logits"] for it in data[trained:]]
    )
    ours, our_text = score(torch.from_numpy(logits), np.concatenate(labels[trained:]))
    theirs, their_text = held_out_in_pytorch()
    passes = abs(ours - theirs) < 0.05 * (before - theirs)
    print(
        f"{name}: the held-out loss went from {before_text} to {our_text} with dnnc, and to "
        f"{their_text} with PyTorch: {'ok' if passes else 'FAILED'}",
        flush=True,
    )
    return passes


def run(options: argparse.Namespace) -> bool:
    dnnc = use_dnnc(options.dnnc)
    verdicts = []
    for name in choose(options.names, RECIPES):
        with tempfile.TemporaryDirectory(prefix="dnnc-tune-") as folder:
            verdicts.append(compare(name, dnnc, options.dnnc_flags, Path(folder)))
    return all(verdicts)
