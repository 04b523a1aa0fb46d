"""The zoo's networks in their own frameworks, and inputs for them.

Frameworks are imported where they are used: each takes seconds to load, and a benchmark of one
should neither need the other nor count its memory.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from models.cases.folder import Tensors
from models.inputs import samples

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VIT = "google/vit-base-patch16-224"
LSTM_UNITS = 256


def _imagenet_inputs(batch: int) -> Tensors:
    return {"image": samples.imagenet_photographs(batch)}


@dataclass(frozen=True)
class Network:
    # Returns the module in inference mode, with the same weights on every call. It takes the
    # ONNX model's inputs, in order, and returns its one output.
    load: Callable[[], Any]
    # Takes the batch size and, for a sequence model, optionally the length.
    make_inputs: Callable[..., Tensors] = _imagenet_inputs
    output: str = "logits"
    axes: Mapping[int, str] = field(default_factory=lambda: {0: "batch"})  # Those that can vary.
    framework: Literal["torch", "keras"] = "torch"


def load_module(name: str) -> Any:
    """Returns the PyTorch module, or the Keras model, that the zoo's `name` is exported from."""
    return NETWORKS[name].load()


def _seeded_torchvision(architecture: str, **options: Any) -> Any:
    import torchvision

    from models.networks.seeded_weights import seeded_cnn

    return seeded_cnn(partial(torchvision.models.get_model, architecture, **options))


def _seeded_shufflenet_v1() -> Any:
    from models.networks import shufflenet_v1
    from models.networks.seeded_weights import seeded_cnn

    return seeded_cnn(shufflenet_v1.make_network)


def _seeded_mobilenet_v1() -> Any:
    from models.networks import keras_networks

    return keras_networks.seeded_mobilenet_v1()


def _seeded_lstm() -> Any:
    import torch

    from models.cases.torch_export import TensorsOnly

    torch.manual_seed(0)
    layers = torch.nn.LSTM(LSTM_UNITS, LSTM_UNITS, num_layers=2, batch_first=True)
    for name, parameter in layers.named_parameters():
        if name.startswith("weight"):  # The default scale shrinks the signal at each layer.
            torch.nn.init.normal_(parameter, std=1.5 / LSTM_UNITS**0.5)
    return TensorsOnly(layers, lambda lstm, steps: lstm(steps)[0])


def _pretrained_timm(name: str) -> Any:
    import timm

    return timm.create_model(name, pretrained=True).eval()


def _pretrained_minilm() -> Any:
    import transformers

    from models.cases.torch_export import TensorsOnly

    def encode(model: Any, ids: Any, mask: Any, types: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    return TensorsOnly(transformers.AutoModel.from_pretrained(MINILM), encode)


def _pretrained_vit() -> Any:
    import transformers

    from models.cases.torch_export import TensorsOnly

    model = transformers.ViTForImageClassification.from_pretrained(VIT)
    return TensorsOnly(model, lambda vit, image: vit(image).logits)


def _minilm_inputs(batch: int, length: int = 128) -> Tensors:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    tokens = samples.tokenised_paragraphs(tokenizer, batch, length)
    return {name: tokens[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def _lstm_inputs(batch: int, length: int = 100) -> Tensors:
    generator = np.random.default_rng(0)
    return {"steps": generator.standard_normal((batch, length, LSTM_UNITS), np.float32)}


def _mobilenet_v1_inputs(batch: int) -> Tensors:
    return {"image": samples.signed_photographs(batch)}


def _vit_inputs(batch: int) -> Tensors:
    return {"image": samples.channels_first(samples.signed_photographs(batch))}


_SEQUENCE_AXES = {0: "batch", 1: "sequence"}

NETWORKS = {
    "alexnet": Network(partial(_seeded_torchvision, "alexnet")),
    "vgg16": Network(partial(_seeded_torchvision, "vgg16")),
    "googlenet": Network(
        partial(_seeded_torchvision, "googlenet", aux_logits=False, init_weights=False)
    ),
    "resnet18": Network(partial(_pretrained_timm, "resnet18.a1_in1k")),
    "resnet50": Network(partial(_pretrained_timm, "resnet50.a1_in1k")),
    "squeezenet1_1": Network(partial(_seeded_torchvision, "squeezenet1_1")),
    "mobilenet_v1": Network(_seeded_mobilenet_v1, _mobilenet_v1_inputs, framework="keras"),
    "mobilenet_v2": Network(partial(_seeded_torchvision, "mobilenet_v2")),
    "shufflenet_v1": Network(_seeded_shufflenet_v1),
    "shufflenet_v2": Network(partial(_seeded_torchvision, "shufflenet_v2_x1_0")),
    "efficientnet_b0": Network(partial(_seeded_torchvision, "efficientnet_b0")),
    "minilm": Network(_pretrained_minilm, _minilm_inputs, "last_hidden_state", _SEQUENCE_AXES),
    "vit_b16": Network(_pretrained_vit, _vit_inputs),
    "lstm": Network(_seeded_lstm, _lstm_inputs, "hidden_states", _SEQUENCE_AXES),
}
