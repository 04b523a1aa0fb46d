"""A fixture for the conftest.py of a folder whose tests build many programs."""

from collections.abc import Iterator

import pytest
import support


@pytest.fixture(scope="module", autouse=True)
def environment() -> Iterator[None]:
    """The C compiler's optimiser would take most of these tests' time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DNNC", support.DNNC)
        patch.setenv("CFLAGS", "-O0")
        yield
