import json
import os
import shutil

import pytest

from tests.deploy.hosts import DEPLOY, output_of, require


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    require("openssl")
    folder = tmp_path_factory.mktemp("tls") / "certificates"
    output_of(DEPLOY / "make-certificates.sh", folder)
    return folder


@pytest.fixture
def compose_folder(tmp_path):
    """A copy of deploy/ in which prepare-compose.sh has not run."""
    require("docker-compose", "openssl")
    return shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env", "local"))


@pytest.fixture
def compose(compose_folder, textures):
    """compose.yaml as Compose understands it, once prepared."""
    textures.chmod(0o755)  # the containers' user is not the tests'
    output_of(compose_folder / "prepare-compose.sh", textures)
    command = ("docker-compose", "config", "--format", "json")
    return json.loads(output_of(*command, cwd=compose_folder, env={"PATH": os.environ["PATH"]}))
