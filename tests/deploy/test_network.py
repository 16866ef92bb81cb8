"""The main job on six machines that share no folder: over TLS, with the images and the store on S3."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.deploy.hosts import (
    BIN,
    PROJECT,
    Network,
    add_machine,
    bind,
    output_of,
    require,
    require_namespaces,
)
from tests.servers import DUMMY_CREDENTIALS

pytestmark = pytest.mark.slow

SCHEDULER = "tls://scheduler:8786"
SPEC = "lzmhpp"
SEGMENTS = 6
JOB = ("--tile", 16, "-d", SPEC, "--model", "lda", "--folds", 3, "--json")

MINIO = {
    "MINIO_ROOT_USER": DUMMY_CREDENTIALS["AWS_ACCESS_KEY_ID"],
    "MINIO_ROOT_PASSWORD": DUMMY_CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
}
S3 = {"AWS_ENDPOINT_URL": "http://s3:9000"}

UPLOAD = """
import boto3, pathlib, sys
s3, folder = boto3.client("s3"), pathlib.Path(sys.argv[1])
for bucket in ("images", "stores"):
    s3.create_bucket(Bucket=bucket)
for image in folder.glob("*/*.png"):
    s3.put_object(Bucket="images", Key=image.relative_to(folder).as_posix(), Body=image.read_bytes())
"""

# Run as it is for the local store, and on the client for the one on S3.
FINGERPRINT = f"""
import hashlib, json, sys, texstore as tx
store = tx.open(sys.argv[1])
dataset = store[next(iter(store))]
assert dataset.extract("{SPEC}", dry_run=True).to_do == 0
features, scores = dataset.features("{SPEC}"), dataset.result()
arrays = {{"pixels": dataset.tiles(), **features.variables, **scores.data_vars}}
bits = lambda values: repr(values.tolist()).encode() if values.dtype.kind in "OUT" else values.tobytes()
print(json.dumps({{name: hashlib.sha256(bits(array.values)).hexdigest() for name, array in arrays.items()}}))
"""

TASKS_DONE = f"""
import distributed, json
with distributed.Client("{SCHEDULER}") as client:
    counts = client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
print(json.dumps(dict(counts.values())))
"""

HANDSHAKE = """
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
context.wrap_socket(socket.create_connection(("scheduler", 8786), timeout=30)).recv(1)
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Eight of these fill a segment with tiles of 16 px."""
    require_namespaces()
    require("minio")
    folder = tmp_path_factory.mktemp("images")
    for label in ("brick", "grass", "gravel"):
        (folder / label).mkdir()
        for number in range(8 * SEGMENTS // 3):
            shifted = np.roll(getattr(data, label)(), divmod(number, 5), (0, 1))
            Image.fromarray(shifted).save(folder / label / f"{number:02d}.png", compress_level=1)
    return folder


@pytest.fixture(scope="module")
def local_run(images, tmp_path_factory):
    store = tmp_path_factory.mktemp("local") / "team.tex"
    scores = json.loads(output_of(BIN / "texstore", "run", images, "--store", store, *JOB))
    assert len([*(store / "tiles").iterdir()]) == SEGMENTS
    return scores, json.loads(output_of(BIN / "python", "-c", FINGERPRINT, store))


@pytest.fixture(scope="module")
def site(images, certificates, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("network")) as network:

        def add(name, role, *mounts):
            settings = certificates / f"{role}.yaml"
            return add_machine(network, name, *bind(settings), *mounts, DASK_CONFIG=settings, **S3)

        s3, scheduler = add_machine(network, "s3", **MINIO), add("scheduler", "scheduler")
        s3.start("minio", "server", "--address", f"{s3.address}:9000", "data")
        scheduler.start(
            "dask", "scheduler", "--protocol", "tls", "--host", scheduler.address, "--no-dashboard"
        )
        scheduler.wait_for("Scheduler at")
        workers = [add(name, "worker") for name in ("ada", "bo", "cy")]
        for worker in workers[:2]:
            worker.start(*worker_command(worker))
        s3.wait_for("API:")
        add("camera", "client", *bind(images)).output("python", "-c", UPLOAD, images)
        for worker in workers[:2]:
            worker.wait_for("Registered to")
        yield SimpleNamespace(
            network=network, scheduler=scheduler, client=add("client", "client"), cy=workers[2]
        )


def worker_command(host):
    return (
        "dask",
        "worker",
        SCHEDULER,
        "--name",
        host.name,
        "--host",
        host.address,
        "--nthreads",
        1,
        "--no-nanny",
    )


def run_on_cluster(site, store):
    job = ("texstore", "run", "s3://images", "--store", store, *JOB, "--scheduler", SCHEDULER)
    scores = json.loads(site.client.output(*job))
    return scores, json.loads(site.client.output("python", "-c", FINGERPRINT, store))


def test_three_workers_give_the_bits_of_a_local_run(site, local_run):
    with site.cy.running(*worker_command(site.cy)):
        site.cy.wait_for("Registered to")
        assert run_on_cluster(site, "s3://stores/whole.tex") == local_run
        done = json.loads(site.client.output("python", "-c", TASKS_DONE))
    assert done.keys() == {"ada", "bo", "cy"}
    assert all(done.values())


def test_the_bits_are_the_same_when_a_worker_is_cut_off_half_way(site, local_run):
    with site.cy.running(*worker_command(site.cy), "--preload", PROJECT / "tests/deploy/cut_off.py"):
        site.cy.wait_for("Registered to")
        assert run_on_cluster(site, "s3://stores/cut.tex") == local_run
        site.cy.wait_for("Cut off")
        assert json.loads(site.client.output("python", "-c", TASKS_DONE)).keys() == {"ada", "bo"}


@pytest.mark.parametrize("address", [SCHEDULER, "tcp://scheduler:8786"])
def test_a_client_without_a_certificate_is_refused(site, address):
    job = ("texstore", "run", "s3://images", "--store", "s3://stores/refused.tex", "--scheduler", address)
    refused = site.client.run(*job, DASK_CONFIG="none.yaml", DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="1s")
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"Error: Cannot connect to the Dask scheduler {address}")


def test_the_scheduler_itself_asks_for_a_certificate(site):
    """Dask's client gives up by itself when it has none, so this one speaks plain TLS."""
    refused = site.client.run("python", "-c", HANDSHAKE)
    assert "TLSV13_ALERT_CERTIFICATE_REQUIRED" in refused.stderr
    site.scheduler.wait_for("PEER_DID_NOT_RETURN_A_CERTIFICATE")
