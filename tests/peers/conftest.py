import shutil

import pytest
from support import FIXTURES


@pytest.fixture
def scan_project(tmp_path, monkeypatch):
    """Works in a copy of `fixtures/optimize`, with no flags in the environment."""
    folder = tmp_path / "project"
    shutil.copytree(FIXTURES / "optimize", folder)
    monkeypatch.chdir(folder)
    for variable in ("CFLAGS", "LDFLAGS", "RUSTFLAGS", "CARGO_TARGET_DIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return folder
