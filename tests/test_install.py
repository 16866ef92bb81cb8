"""Installed outside the checkout, with only its declared dependencies, the demo runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    for source in (next((tmp_path / "dist").glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run(programs / "pip", "install", "--quiet", "--no-compile", source)
        ranked = json.loads(run(programs / "texstore", "demo", "--json", cwd=tmp_path))
        assert ranked[0]["accuracy"] > 0.8
        (tmp_path / "texstore-demo.html").unlink()
        run(programs / "pip", "uninstall", "--quiet", "--yes", "texstore")
