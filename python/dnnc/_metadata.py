"""What a model's file says about itself."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass

from dnnc._library import Model, text_of

TEXTS = (
    "producer_name",
    "producer_version",
    "domain",
    "description",
    "graph_name",
    "graph_description",
)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
    """The model's `metadata_props`."""


class _Property(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_void_p), ("value_bytes", c_size_t))


class _Metadata(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in TEXTS),
        ("version", c_int64),
        ("property_count", c_int32),
        ("properties", POINTER(_Property)),
    )


def metadata_of(model: Model) -> ModelMetadata:
    raw = model.function("get_metadata", POINTER(_Metadata))().contents
    properties = {
        text_of(it.key): text_of(ctypes.string_at(it.value, it.value_bytes))
        for it in raw.properties[: raw.property_count]
    }
    texts = {name: text_of(getattr(raw, name)) for name in TEXTS}
    return ModelMetadata(**texts, version=raw.version, custom_metadata_map=properties)
