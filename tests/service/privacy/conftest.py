import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def temporary(monkeypatch):
    """The service's temporary folder. A path under `tmp_path` is too long for a socket in it."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)
