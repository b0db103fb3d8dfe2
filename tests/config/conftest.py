"""Each test works in an empty folder, with no config file or profile from anywhere else."""

import textwrap

import pytest

from gateway_model.config import file, profiles
from tests.agents.conftest import _restored_profiles  # noqa: F401


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    for name in ("work", "user"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(file, "user_folder", lambda: tmp_path / "user")
    monkeypatch.setattr(profiles, "_declared", {})
    monkeypatch.setattr(profiles, "_shared", {})
    return tmp_path / "user"


@pytest.fixture
def write(tmp_path):
    """Write the working folder's file, and return its path."""

    def write(text):
        path = tmp_path / "work" / "gateway-models.yaml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    return write
