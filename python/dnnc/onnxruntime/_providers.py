"""Execution providers. A session is built for one target: the first provider that works."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from dnnc._session import PROVIDERS, Provider

CPU, OPENCL = PROVIDERS
Providers = dict[str, dict[str, str]]
"""By priority, with their options."""


def get_available_providers() -> list[str]:
    """The CPU is first, so a program that asks for them all gets that."""
    return list(PROVIDERS)


def get_all_providers() -> list[str]:
    return list(PROVIDERS)


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def _pairs(
    providers: Sequence[Provider], options: Sequence[Mapping[Any, Any]] | None
) -> list[tuple[str, Mapping[Any, Any]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence of names")
    if options is not None and len(options) != len(providers):
        raise ValueError("'providers' and 'provider_options' should be the same length")
    entries: list[Any] = list(
        providers if options is None else zip(providers, options, strict=True)
    )
    pairs: list[Any] = [(entry, {}) if isinstance(entry, str) else entry for entry in entries]
    for pair in pairs:
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], str) and isinstance(pair[1], dict)):
            raise ValueError("'providers' values must be either strings or (string, dict) tuples")
    return pairs


def usable_providers(
    providers: Sequence[Provider], options: Sequence[Mapping[Any, Any]] | None, may_fall_back: bool
) -> Providers:
    """Warns of those that dnnc lacks. The CPU takes any model, so it is always the last."""
    try:
        pairs = _pairs(providers, options)
    except ValueError as error:
        if not may_fall_back:
            raise
        warn(f"{error}; falling back to {CPU}")
        pairs = []
    asked: Providers = {}
    for name, settings in pairs:
        if name not in PROVIDERS:
            warn(
                f"Specified provider '{name}' is not in available provider names."
                f"Available providers: '{', '.join(PROVIDERS)}'"
            )
        elif name in asked:
            warn(f"Duplicate provider '{name}' encountered, ignoring.")
        else:
            asked[name] = {str(key): str(value) for key, value in settings.items()}
    if unknown := set(asked.get(OPENCL, ())) - {"device_id"}:
        raise ValueError(f"{OPENCL} has no option '{min(unknown)}', only 'device_id'")
    return {OPENCL: asked[OPENCL], CPU: {}} if next(iter(asked), CPU) == OPENCL else {CPU: {}}
