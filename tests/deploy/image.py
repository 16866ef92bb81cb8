"""The Dockerfile's commands and Compose's services, run with no container engine.

This machine's Python and libraries stand in for the base image, and bwrap lays out the file system.
"""

import os
import re
import shlex
import shutil
import ssl
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.deploy.hosts import DEPLOY, PROJECT, SANDBOX, bind, output_of

BASE_PATH = f"{sys.base_prefix}/bin:/usr/sbin:/usr/bin"


@dataclass
class Image:
    files: list
    environment: dict
    user: str
    folder: str


def stages():
    """Each stage of the Dockerfile, as (instruction, argument) pairs."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return [
        re.findall(r"^([A-Z]+) (.*)", stage, re.M) for stage in re.split(r"^(?=FROM)", text, flags=re.M)[1:]
    ]


def base_files():
    system = [Path(path) for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix)]
    files = [word for path in system if path.exists() for word in ("--dir", path, *bind(path))]
    scratch = [word for path in ("/tmp", "/dev/shm") for word in ("--perms", "1777", "--tmpfs", path)]
    return [*files, "--proc", "/proc", "--dev", "/dev", *scratch]


def copy_context(target):
    """What .dockerignore lets through."""
    for name in re.findall(r"^!(.*)", (PROJECT / ".dockerignore").read_text(), re.M):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (PROJECT / name).is_dir():
            shutil.copytree(PROJECT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(PROJECT / name, target / name)


def build(folder):
    building, final = stages()
    if not dict(final)["FROM"].startswith("python:{}.{}.".format(*sys.version_info)):
        pytest.skip(f"the image's pins are for {dict(final)['FROM']}")
    copy_context(folder / "src")
    (folder / "opt").mkdir()
    workdir = dict(building)["WORKDIR"]
    files = [*base_files(), *bind(folder / "src", workdir, True), *bind(folder / "opt", "/opt", True)]
    trusted = {"SSL_CERT_FILE": ssl.get_default_verify_paths().cafile or ""}  # as pip does here
    for command in (argument for instruction, argument in building if instruction == "RUN"):
        shell = ("--chdir", workdir, "env", f"PATH={BASE_PATH}", "HOME=/tmp", "sh", "-c", command)
        output_of(*SANDBOX, *files, *shell, env=os.environ | trusted, umask=0o022)
    return _image(dict(final), folder)


def _image(final, folder):
    assert final.keys() == {"FROM", "COPY", "ENV", "USER", "WORKDIR", "CMD"}, "This stand-in knows no others"
    _, source, target = final["COPY"].split()
    files = [*base_files(), "--dir", target, *bind(folder / source.lstrip("/"), target)]
    environment = dict(word.replace("$PATH", BASE_PATH).split("=") for word in shlex.split(final["ENV"]))
    return Image(files, environment, final["USER"], final["WORKDIR"])


def add_container(network, name, image, service, secrets):
    """A host with a Compose service's mounts, user and environment, and a read-only root."""
    files = [*image.files]
    for volume in service.get("volumes", ()):
        files += bind(Path(volume["source"]).resolve(), volume["target"], not volume.get("read_only"))
    for secret in service.get("secrets", ()):
        target = Path("/run/secrets", secret["target"])
        files += ["--dir", target.parent, *bind(secrets[secret["source"]]["file"], target)]
    files += ["--remount-ro", "/", "--chdir", service.get("working_dir", image.folder)]
    environment = image.environment | service.get("environment", {})
    return network.add(name, files, environment, user=service.get("user", image.user))
