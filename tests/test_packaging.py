"""What the Comfy registry and ComfyUI-Manager read."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_registry_and_the_manager_install_the_same_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert "dynamic" not in project  # comfy-cli reads dynamic dependencies as none
    assert project["dependencies"] == (ROOT / "requirements.txt").read_text("utf-8").splitlines()
