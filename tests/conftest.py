import gc
import json
import logging
import os
import shutil
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

import texstore as tx
from tests.servers import DUMMY_CREDENTIALS, Proxy, free_port, new_bucket, running
from texstore.buckets import retries
from texstore.cli import main


def pytest_configure():
    """A shell's background job ignores Ctrl+C, for which some tests would then wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Spare the garbage collector its walks over the libraries and thousands of tests."""
    gc.freeze()


def pytest_runtest_setup(item):
    """Without torch, the tests that need it fail if they were asked for, and are skipped otherwise."""
    if item.get_closest_marker("deep") and not find_spec("timm"):
        (pytest.fail if item.config.option.markexpr == "deep" else pytest.skip)("needs the extra `deep`")


@pytest.fixture(scope="session", autouse=True)
def _s3_port():
    """Whatever the developer's AWS settings, every S3 client of the tests goes to loopback."""
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (DUMMY_CREDENTIALS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}).items():
            patch.setenv(name, value)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setenv("TEXSTORE_S3_PATIENCE", "3s")
        yield port


@pytest.fixture(scope="session")
def _moto(_s3_port):
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", _s3_port], _s3_port):
        yield


@pytest.fixture
def s3_url(_moto):
    """A new bucket, as `s3://name`."""
    return new_bucket()


@pytest.fixture
def proxy(s3_url, _s3_port, monkeypatch):
    """A `Proxy` through which this process, and any that it starts, reaches `s3_url`."""
    retries._server.cache_clear()  # an earlier proxy may have had the same port, and its outages
    with Proxy(_s3_port) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def location(request, tmp_path):
    """Where a new store can be made."""
    return f"{request.getfixturevalue('s3_url') if request.param == 's3' else tmp_path}/team.tex"


@pytest.fixture
def store(tmp_path):
    return tx.open(tmp_path / "team.tex")


@pytest.fixture(scope="session")
def _textures(tmp_path_factory):
    import skimage.data
    from PIL import Image

    folder = tmp_path_factory.mktemp("textures")
    for label in ("brick", "grass", "gravel"):
        (folder / label).mkdir()
        photograph = getattr(skimage.data, label)()
        for number in range(12):
            top, left = 128 * (number // 4), 128 * (number % 4)
            Image.fromarray(photograph[top : top + 96, left : left + 96]).save(
                folder / label / f"{number:02d}.png"
            )
    return folder


@pytest.fixture
def textures(_textures, tmp_path):
    """A folder of `brick`, `grass` and `gravel`, each with `00.png` to `11.png` of 96 px. Yours to change."""
    return shutil.copytree(_textures, tmp_path / "textures")


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("TEXSTORE_TEST_DATA")):
        pytest.skip("TEXSTORE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def _cluster(_s3_port):
    from distributed import LocalCluster

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    """The active client of two worker processes."""
    from distributed import Client

    with Client(_cluster) as connected:
        yield connected


@pytest.fixture
def cli(capsys):
    """Runs `texstore ARGUMENTS` in this process. Gives its `status`, `out`, `err` and `json`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments)])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(status=ended.value.code, out=out, err=err, json=parsed)

    return run
