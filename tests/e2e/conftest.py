import sys
from pathlib import Path

import pytest
from networks import RAGGED, every_schedule


@pytest.fixture(scope="session")
def static_case(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return every_schedule(RAGGED[0]).write(tmp_path_factory.mktemp("static"))


@pytest.fixture(scope="session")
def symbolic_case(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return every_schedule(*RAGGED).write(tmp_path_factory.mktemp("symbolic"))


@pytest.fixture(params=["static_case", "symbolic_case"])
def ragged_case(request: pytest.FixtureRequest) -> Path:
    case: Path = request.getfixturevalue(request.param)
    return case


@pytest.fixture(autouse=True)
def without_zig(monkeypatch: pytest.MonkeyPatch) -> None:
    """So that a session with an empty PATH can build nothing, whatever pip has installed."""
    monkeypatch.setitem(sys.modules, "ziglang", None)
