from pathlib import Path

import pytest
from quick_builds import environment

__all__ = ["environment"]


@pytest.fixture
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
