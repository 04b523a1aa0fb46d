"""The networks of the wider zoo, and the sizes at which they run.

Frameworks are imported where they are used, so that a benchmark can list the names without them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from models.cases.folder import Array
from models.inputs import samples


@dataclass(frozen=True)
class Network:
    make: Callable[[], Any]  # Returns the module, with whatever weights.
    make_input: Callable[[int], Array]  # Takes the batch size.
    call: Callable[[Any, Any], tuple[Any, ...]] = lambda module, x: (module(x),)


@dataclass(frozen=True)
class Published:
    """An ONNX file that a Python package ships. Its sizes stay open."""

    package: str
    path: str
    make_input: Callable[[int], Array]


def _images(height: int, width: int, batch: int) -> Array:
    import skimage.transform

    resized = [
        skimage.transform.resize(samples.photograph(index), (height, width))
        for index in range(batch)
    ]
    return samples.channels_first(np.stack(resized).astype(np.float32) * 4 - 2)


def _square(side: int) -> Callable[[int], Array]:
    return partial(_images, side, side)


def _clips(batch: int) -> Array:
    """Eight frames of 112 x 112, which pan across a photograph."""
    wide = _images(112, 140, batch)
    return np.stack([wide[..., left : left + 112] for left in range(0, 32, 4)], axis=2)


def _page(height: int, width: int, batch: int) -> Array:
    """Printed text, from the top of a scanned page."""
    import skimage.data
    import skimage.transform

    page = skimage.data.page()
    rows = min(page.shape[1] * height // width, page.shape[0])
    grey = skimage.transform.resize(page[:rows], (height, width)).astype(np.float32) * 2 - 1
    return np.tile(grey, (batch, 3, 1, 1))


def _noise(*shape: int) -> Callable[[int], Array]:
    return lambda batch: np.random.default_rng(0).standard_normal((batch, *shape), np.float32)


def _timm(name: str, side: int = 224, **settings: Any) -> Network:
    def make() -> Any:
        import timm

        return timm.create_model(name, **settings)

    return Network(make, _square(side))


def _torchvision(name: str, **settings: Any) -> Callable[[], Any]:
    def make() -> Any:
        import torchvision

        return torchvision.models.get_model(name, **settings)

    return make


def _transformers(model: str, config: str, **settings: Any) -> Callable[[], Any]:
    def make() -> Any:
        import transformers

        return getattr(transformers, model)(getattr(transformers, config)(**settings))

    return make


def _fcos() -> Any:
    import torch
    from torchvision.models import detection

    pyramid = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        norm_layer=torch.nn.BatchNorm2d,
        returned_layers=[2, 3, 4],
    )
    return detection.FCOS(pyramid, num_classes=91)


def _heads(detector: Any, image: Any) -> tuple[Any, ...]:
    """Stops before the boxes are ranked, since random weights leave that to rounding."""
    return tuple(detector.head(list(detector.backbone(image).values())).values())


def _first(module: Any, x: Any) -> tuple[Any, ...]:
    return (module(x)[0],)


WHISPER_TINY = {"d_model": 384, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536}
YOLOS_TINY = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}

NETWORKS: dict[str, Network | Published] = {
    # Classifiers
    "swin_t": _timm("swin_tiny_patch4_window7_224"),
    "mobilevit_xs": _timm("mobilevit_xs", 256),
    "resnext50": _timm("resnext50_32x4d"),
    "regnety_400mf": _timm("regnety_004"),
    "convnext_t": _timm("convnext_tiny", ls_init_value=0.3),
    "densenet121": _timm("densenet121"),
    "inception_v3": _timm("inception_v3", 299),
    "mobilenet_v3": _timm("mobilenetv3_large_100"),
    "mixnet_s": _timm("mixnet_s"),
    # Segmentation
    "deeplabv3": Network(
        _torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None),
        _square(520),
        lambda module, image: (module(image)["out"],),
    ),
    "segformer_b0": Network(
        _transformers("SegformerForSemanticSegmentation", "SegformerConfig", num_labels=150),
        _square(512),
        _first,
    ),
    # Video
    "r3d_18": Network(_torchvision("r3d_18"), _clips),
    "r2plus1d_18": Network(_torchvision("r2plus1d_18"), _clips),
    # Audio: two seconds, thirty, half of one, and one
    "distilhubert": Network(
        _transformers("HubertModel", "HubertConfig", num_hidden_layers=2), _noise(32000), _first
    ),
    "whisper_tiny": Network(
        _transformers("WhisperModel", "WhisperConfig", vocab_size=51865, **WHISPER_TINY),
        _noise(80, 3000),
        lambda module, spectrum: _first(module.encoder, spectrum),
    ),
    "hifigan": Network(_transformers("SpeechT5HifiGan", "SpeechT5HifiGanConfig"), _noise(32, 80)),
    "encodec": Network(
        _transformers("EncodecModel", "EncodecConfig"),
        _noise(1, 24000),
        lambda module, sound: (module.decoder(module.encoder(sound)),),
    ),
    # Detection
    "ssdlite": Network(
        _torchvision("ssdlite320_mobilenet_v3_large", weights_backbone=None), _square(320), _heads
    ),
    "fcos_r18": Network(_fcos, _square(320), _heads),
    "yolos_tiny": Network(
        _transformers(
            "YolosForObjectDetection", "YolosConfig", image_size=[416, 416], **YOLOS_TINY
        ),
        _square(416),
        lambda module, image: tuple(module(image)[:2]),
    ),
    # Text in images
    "ppocr_det": Published(
        "rapidocr", "rapidocr/models/PP-OCRv6_det_small.onnx", partial(_page, 480, 640)
    ),
    "ppocr_rec": Published(
        "rapidocr", "rapidocr/models/PP-OCRv6_rec_small.onnx", partial(_page, 48, 320)
    ),
}
