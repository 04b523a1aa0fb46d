"""Trains the example model, a tiny CNN that reads 8x8 digits, and writes it to models/digits/.

The data are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, 1998, CC BY 4.0): the 1,797 images that scikit-learn bundles.
"""

import argparse
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from models.cases.folder import MODEL_FILE, run_reference, write_data_sets
from models.inputs.digits import Digits, load_split

SEED = 0
EPOCHS = 40
BATCH = 32
SAMPLE_DIGIT = 7


def make_network() -> Any:
    """Returns the layers up to the logits. Their names become the ONNX nodes' names."""
    layers = OrderedDict(
        conv1=nn.Conv2d(1, 8, 3, padding=1, bias=False),
        norm1=nn.BatchNorm2d(8),
        relu1=nn.ReLU(),
        conv2=nn.Conv2d(8, 16, 3, padding=1, bias=False),
        norm2=nn.BatchNorm2d(16),
        relu2=nn.ReLU(),
        pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        dense=nn.Linear(16 * 4 * 4, 10),
    )
    return nn.Sequential(layers)


def train(network: Any, digits: Digits) -> None:
    images, labels = torch.from_numpy(digits.images), torch.from_numpy(digits.labels)
    optimiser = torch.optim.AdamW(network.parameters(), lr=5e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            # Smoothing keeps all ten probabilities large enough for a test to see an error in them.
            logits = network(images[batch])
            nn.functional.cross_entropy(logits, labels[batch], label_smoothing=0.02).backward()
            optimiser.step()
        schedule.step()


def export(network: Any, path: Path) -> None:
    network.add_module("softmax", nn.Softmax(dim=1))
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 1, 8, 8),),
        str(path),
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,  # Leaves BatchNorm in the graph, for dnnc to fold.
    )


def count_correct(folder: Path, digits: Digits) -> int:
    """Scores the exported file, since that is what ships."""
    outputs = [run_reference(folder, {"image": image[np.newaxis]}) for image in digits.images]
    predictions = [output["probabilities"].argmax() for output in outputs]
    return int(np.sum(digits.labels == predictions))


def run(options: argparse.Namespace) -> bool:
    folder = options.folder
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # The order of sums, and so the weights, would vary with the count.
    training, held_out = load_split()
    network = make_network()
    train(network, training)

    folder.mkdir(parents=True, exist_ok=True)
    export(network, folder / MODEL_FILE)
    sample = held_out.images[held_out.labels == SAMPLE_DIGIT][:1]
    np.save(folder / "sample.npy", sample)
    write_data_sets(folder, [{"image": sample}])

    weights = sum(parameter.numel() for parameter in network.parameters())
    correct, total = count_correct(folder, held_out), len(held_out.labels)
    print(f"{folder}: {weights} weights; {correct} of {total} held-out digits right")
    return True
