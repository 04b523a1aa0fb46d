"""Classifiers from `timm`, and detectors and segmenters from `torchvision` and `transformers`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import torchvision

from models.architectures.language import small_model
from models.architectures.network import Network, calibrate, enliven, normal

BATCH = {"image": {0: "batch"}}
ANY_SIZE = {"image": {0: "batch", 2: "height", 3: "width"}}

# These take images of any size.
CONVOLUTIONAL = [
    "convnextv2_atto",
    "dla46x_c",
    "ecaresnet26t",
    "efficientvit_b0",
    "ghostnetv2_100",
    "inception_next_atto",
    "mixnet_s",
    "regnety_002",
    "resnest14d",
    "test_nfnet",
    "tf_mobilenetv3_small_100",
]
# These are made for one size.
ATTENTIVE: dict[str, tuple[int, dict[str, Any]]] = {
    "beit_base_patch16_224": (64, {"img_size": 64, "embed_dim": 96, "depth": 2}),
    "edgenext_xx_small": (96, {}),
    "eva02_tiny_patch14_224": (56, {"img_size": 56, "depth": 2}),
    "levit_128s": (224, {}),
    "maxvit_pico_rw_256": (64, {"img_size": 64}),
    "mixer_s16_224": (64, {"img_size": 64}),
    "mobilevit_xxs": (128, {}),
    "pvt_v2_b0": (96, {}),
    "swinv2_tiny_window8_256": (64, {"img_size": 64, "depths": (2, 2), "num_heads": (3, 6)}),
    "xcit_nano_12_p16_224": (64, {"depth": 2}),
}
SWIN2SR = {"hidden_size": 24, "depths": [2], "num_heads": [3], "num_attention_heads": [3]}
# Settings, and whether the size is free.
TRANSFORMERS: dict[str, tuple[dict[str, Any], bool]] = {
    "clip_vision_model": ({"image_size": 64, "patch_size": 16}, False),
    "dinov2": ({"image_size": 56, "patch_size": 8}, True),
    "segformer": ({"num_attention_heads": [1, 2, 5, 8], "depths": [1, 1, 1, 1]}, True),
    "swin2sr": (SWIN2SR, False),
    "yolos": ({"image_size": [48, 48], "num_detection_tokens": 7}, True),
}


def _image_network(model: Any, call: Callable[..., Any], side: int, is_free: bool) -> Network:
    calibrate(model, lambda: call(model, torch.from_numpy(normal(8, 3, side, side))))
    other = (side + 32, side + 64) if is_free else (side, side)
    images = [normal(2, 3, side, side), normal(1, 3, *other)]
    return Network(model, call, [{"image": it} for it in images], ANY_SIZE if is_free else BATCH)


def _classifier(name: str, side: int, settings: dict[str, Any]) -> Network:
    model = enliven(timm.create_model(name, num_classes=10, **settings))
    return _image_network(model, lambda net, image: (net(image),), side, name in CONVOLUTIONAL)


def _backbone(kind: str, settings: dict[str, Any], is_free: bool) -> Network:
    model = small_model(kind, settings)
    return _image_network(model, lambda net, image: (net(image).last_hidden_state,), 64, is_free)


def _segmenter(name: str) -> Network:
    model = enliven(torchvision.models.get_model(name, weights_backbone=None))
    return _image_network(model, lambda net, image: (net(image)["out"],), 64, True)


def _detector(make: Callable[[], Any]) -> Network:
    def call(net: Any, image: Any) -> Any:
        return tuple(net([image])[0].values())

    model = enliven(make())
    calibrate(model, lambda: model.backbone(torch.from_numpy(normal(8, 3, 96, 96))))
    images = [normal(3, 96, 128), normal(3, 120, 100)]
    symbolic = {"image": {1: "height", 2: "width"}}
    return Network(model, call, [{"image": 0.5 + 0.2 * it} for it in images], symbolic)


def _with_pyramid(kind: str, **settings: Any) -> Any:
    detection = torchvision.models.detection
    pyramid = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d
    )
    return getattr(detection, kind)(pyramid, num_classes=3, min_size=96, max_size=160, **settings)


def _optical_flow() -> Network:
    def call(net: Any, first: Any, second: Any) -> Any:
        return (net(first, second, num_flow_updates=2)[-1],)

    frames = {"first": normal(1, 3, 128, 136), "second": normal(1, 3, 128, 136)[..., ::-1].copy()}
    return Network(enliven(torchvision.models.optical_flow.raft_small()), call, [frames], {})


FEW_BOXES = {"rpn_post_nms_top_n_test": 12, "box_detections_per_img": 5}
DETECTORS: dict[str, Callable[[], Any]] = {
    "keypoint_rcnn": partial(_with_pyramid, "KeypointRCNN", **FEW_BOXES),
    "mask_rcnn": partial(_with_pyramid, "MaskRCNN", **FEW_BOXES),
    "fcos": partial(_with_pyramid, "FCOS", detections_per_img=5),
    "ssdlite": partial(
        torchvision.models.detection.ssdlite320_mobilenet_v3_large,
        weights_backbone=None,
        num_classes=3,
        detections_per_img=5,
    ),
}

NETWORKS: dict[str, Callable[[], Network]] = {
    **{name: partial(_classifier, name, 64, {}) for name in CONVOLUTIONAL},
    **{name: partial(_classifier, name, *rest) for name, rest in ATTENTIVE.items()},
    **{kind: partial(_backbone, kind, *rest) for kind, rest in TRANSFORMERS.items()},
    **{name: partial(_detector, make) for name, make in DETECTORS.items()},
    "deeplabv3": partial(_segmenter, "deeplabv3_mobilenet_v3_large"),
    "raft": _optical_flow,
}
