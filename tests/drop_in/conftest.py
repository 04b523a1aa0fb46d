from collections.abc import Iterator

import pytest
import support


@pytest.fixture(scope="package", autouse=True)
def environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DNNC", support.DNNC)
        patch.setenv("DNNC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CFLAGS", "-O0")  # quicker to build
        patch.setenv("PYTHONPATH", str(support.ROOT / "python"))
        yield
