import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import texstore as tx
from tests.store.helpers import keys
from texstore import cluster, inputs
from texstore.cluster import tasks

pytestmark = pytest.mark.usefixtures("small_segments")
SPECS = ("lbp", "lzmhpp", "ce_tdpm")


def test_two_worker_processes_give_the_bits_of_describe(location, textures, client, monkeypatch):
    monkeypatch.setattr(inputs, "read", None)  # pixels never pass through the client
    seen = []
    with cluster.watching(lambda *progress: seen.append(progress)):
        features = tx.open(location).ingest("t", textures).features(*SPECS).compute()
    stack = np.stack([Image.open(textures / source) for source in features["source"].values])
    for spec in SPECS:
        assert features[spec].values.tobytes() == tx.describe(stack, spec).values.tobytes()
    assert seen[-1] == ("Extracting features", 8, 8)


@pytest.mark.slow
def test_segments_do_not_depend_on_the_workers(tmp_path, textures, request):
    tx.open(tmp_path / "threads").ingest("t", textures, tile=48)
    client = request.getfixturevalue("client")

    def limit_segments(tiles):
        from texstore.storage import segments

        before, segments.SEGMENT_TILES = segments.SEGMENT_TILES, tiles
        return before

    usual = max(client.run(limit_segments, 5).values())  # as the fixture has it in this process
    request.addfinalizer(lambda: client.run(limit_segments, usual))
    tx.open(tmp_path / "processes").ingest("t", textures, tile=48)
    assert keys(tmp_path / "threads", "tiles") == keys(tmp_path / "processes", "tiles")


def test_a_descriptor_of_ones_own_runs_on_workers(store, textures, client):
    @tx.descriptor(features=["process"])
    def process(tile):
        return [tile.max()]

    dataset = store.ingest("t", textures)
    np.testing.assert_array_equal(dataset.features(process)["process"][:, 0], dataset.tiles().max(["y", "x"]))


def test_a_worker_with_another_texstore_is_refused_by_name(store, textures, client, monkeypatch):
    dataset = store.ingest("t", textures)
    address = next(iter(client.nthreads()))

    def pretend(version):
        sys.modules["texstore.version"].__version__ = version

    client.run(pretend, "0.0.1", workers=[address])
    try:
        with pytest.raises(tx.TexstoreError, match=f"at {address}: texstore is version 0.0.1"):
            dataset.extract("lbp")
    finally:
        client.run(pretend, tx.__version__)
    assert keys(store.location, "features", "pending") == []


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_revision_writes_nothing(store, textures, client, monkeypatch, joins_late):
    dataset = store.ingest("t", textures)
    (lbp,) = tx.descriptors.parse("lbp")
    monkeypatch.setattr(type(lbp), "revision", lbp.revision + 1)
    if joins_late:
        monkeypatch.setattr(cluster, "check_workers", lambda check: None)
    with pytest.raises(tx.TexstoreError, match="another revision of lbp"):
        dataset.extract("lbp")
    assert keys(store.location, "features", "pending") == []


@pytest.mark.slow
def test_a_worker_that_cannot_see_the_store_is_named(s3_url, textures, client):
    tx.open(s3_url).ingest("t", textures)
    address, endpoint = next(iter(client.nthreads())), os.environ["AWS_ENDPOINT_URL"]

    def point_at(url):
        os.environ["AWS_ENDPOINT_URL"] = url

    client.run(point_at, f"{endpoint}/elsewhere", workers=[address])
    try:
        with pytest.raises(tx.TexstoreError, match=f"at {address}: Cannot read .*no such bucket"):
            tx.open(s3_url)["t"].extract("lbp")
    finally:
        client.run(point_at, endpoint)


@pytest.mark.slow
def test_without_a_client_no_port_is_opened_and_no_main_guard_is_needed(tmp_path, textures):
    script = tmp_path / "script.py"
    script.write_text(
        "import psutil, texstore as tx\n"
        f"scores = tx.open({str(tmp_path / 's')!r}).ingest('t', {str(textures)!r}).evaluate('lbp', folds=3)\n"
        "print(round(scores['accuracy'].item(), 1), psutil.Process().net_connections('inet'))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "1.0 []\n"


def test_a_job_of_several_waves_keeps_its_order_and_its_progress(monkeypatch):
    monkeypatch.setattr(tasks, "_WAVE", 4)
    seen = []
    with cluster.watching(lambda label, done, total: seen.append((done, total))):
        assert cluster.run_each(str, range(10), title="Spelling") == list("0123456789")
    assert seen == sorted(seen)
    assert seen[-1] == (10, 10)
