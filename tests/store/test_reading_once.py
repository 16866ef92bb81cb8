"""A small file is read once, for its digest, its pixels and its features alike."""

import shutil
import threading
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import texstore as tx
from tests.servers import upload, wait_until
from tests.store.helpers import by_source, described, keys, save
from texstore import cluster
from texstore.ingest.files import lots
from texstore.ingest.job import ingest
from texstore.ingest.options import Options
from texstore.inputs.files import folders
from texstore.inputs.files.base import stamp_of
from texstore.storage import root, segments
from texstore.storage.folder import Folder


@pytest.fixture
def opened(monkeypatch):
    """How often each file on a disk was opened."""
    counts, disk_file = Counter(), folders.DiskFile
    monkeypatch.setattr(folders, "DiskFile", lambda path: counts.update([path]) or disk_file(path))
    return counts


def mixed_folder(folder, count=60):
    for seed, size in enumerate(np.random.default_rng(0).integers(30, 90, (count, 2))):
        save(folder / f"{seed:03}.png", seed, tuple(size))
    return folder


def test_each_file_and_mask_on_a_disk_is_opened_once(store, textures, tmp_path, opened, small_segments):
    masks = shutil.copytree(textures, tmp_path / "masks")
    tx.open(tmp_path / "other").ingest("t", textures)
    wait_until(lambda: all(stamp_of(path.stat()) for path in masks.glob("*/*")), "the masks' stamps")
    opened.clear()
    assert store.ingest("t", textures, masks=masks).ingested.decoded == 36
    assert (len(opened), set(opened.values())) == (72, {1})


def test_each_object_takes_one_request_and_they_overlap(store, textures, s3_url, proxy):
    noise = np.random.default_rng(0).integers(0, 256, (700, 700), np.uint8)
    Image.fromarray(noise).save(textures / "brick" / "longer than a header.png")
    for path in textures.glob("*/*"):
        upload(f"{s3_url}/in/{path.relative_to(textures)}", path.read_bytes())
    crowded = threading.Event()

    def answer_in_a_crowd(exchange):
        if proxy.most_at_once > 4:
            crowded.set()
        crowded.wait(60)
        crowded.set()  # so that requests that come in turn fail the test after one wait
        exchange.reply(*exchange.ask())

    proxy.inject(answer_in_a_crowd, r"GET [^?]*\.png")
    dataset = store.ingest("t", f"{s3_url}/in")
    assert proxy.count(r"(GET|HEAD) [^?]*\.png") == 37
    assert proxy.most_at_once > 4
    assert by_source(dataset) == by_source(tx.open(f"{store.location}2").ingest("t", textures))


@pytest.mark.slow
def test_segments_are_the_same_in_one_pass_or_two(tmp_path, monkeypatch, small_segments):
    folder = mixed_folder(tmp_path / "in")
    tx.open(tmp_path / "once").ingest("t", folder)
    tx.open(tmp_path / "twice").ingest("t", folder, reread=True)
    monkeypatch.setattr(lots, "_ROOM", 5000)
    tx.open(tmp_path / "cramped").ingest("t", folder)
    assert keys(tmp_path / "once", "tiles") == keys(tmp_path / "twice", "tiles")
    assert keys(tmp_path / "once", "tiles") == keys(tmp_path / "cramped", "tiles")


@pytest.mark.slow
def test_segments_stay_near_full(store, textures, tmp_path, small_segments):
    assert store.ingest("alike", textures).info()["segments"] == 8
    assert store.ingest("mixed", mixed_folder(tmp_path / "in")).info()["segments"] <= 16


def test_a_few_new_files_among_held_ones_share_a_segment(store, textures, tmp_path, small_segments):
    store.ingest("a", textures)
    copy = shutil.copytree(textures, tmp_path / "copy")
    for seed, name in enumerate(["brick", "grass", "gravel"]):
        save(copy / name / "00.png", seed, (96, 96))
    dataset = store.ingest("b", copy)
    assert (dataset.ingested.decoded, dataset.info()["segments"]) == (3, 9)


def test_a_file_of_another_kind_outside_the_sample_is_refused(store, textures):
    save(textures / "brick" / "01.png", size=(96, 96), dtype=np.uint16)
    with pytest.raises(tx.InputError, match=r"one kind of pixel.*brick/01\.png"):
        store.ingest("t", textures)


def test_many_small_files_that_cannot_fit_are_refused_first(store, textures, monkeypatch, small_segments):
    monkeypatch.setattr(Folder, "free_bytes", lambda self: 35 * 96 * 96)
    with pytest.raises(tx.StoreError, match="36 tiles take"):
        store.ingest("t", textures)
    assert not keys(store.location, "tiles")


@pytest.mark.slow
def test_a_far_extraction_bundles_small_segments(s3_url, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "worker_count", lambda: 2)
    store = tx.open(f"{s3_url}/s")
    for seed in range(4):
        save(tmp_path / f"{seed}.png", seed)
        dataset = store.ingest("t", tmp_path / f"{seed}.png")
    seen = []
    with cluster.watching(lambda *progress: seen.append(progress)):
        assert dataset.extract("lbp", "glcm").computed == 8
    assert seen[-1] == ("Extracting features", 2, 2)
    assert by_source(dataset) == {path.name: described(path) for path in tmp_path.glob("*.png")}


SPECS = ["circular_lbp", "glcm + lzmhpp"]


def stored_bytes(location):
    return {path.relative_to(location): path.read_bytes() for path in location.glob("features/*/*/*/c*")}


@pytest.mark.slow
@pytest.mark.parametrize("case", ["files", "tiles", "array", "ranged"])
def test_an_ingest_describes_to_the_bits_of_extract(tmp_path, monkeypatch, case):
    monkeypatch.setattr(segments, "SEGMENT_TILES", 16)
    folder, deep = mixed_folder(tmp_path / "in", 20), np.random.default_rng(0).integers(0, 999, (20, 24, 24))
    source, options = {
        "files": (folder, {"nodata": 130}),
        "tiles": (folder, {"tile": 24}),
        "array": (deep.astype(np.uint8), {}),
        "ranged": (deep.astype(np.uint16), {"value_range": (0, 999)}),
    }[case]
    fused, summary = ingest_describing(tmp_path / "fused", source, SPECS, **options)
    tx.open(tmp_path / "apart").ingest("t", source, **options).extract(*SPECS)
    assert summary.described == 3 * len(fused)
    assert stored_bytes(tmp_path / "fused") == stored_bytes(tmp_path / "apart") != {}


def test_what_cannot_be_described_yet_is_left_to_extract(tmp_path):
    @tx.descriptor(features=["most"])
    def most(tile):
        return [tile.max()]

    deep = np.random.default_rng(0).integers(0, 999, (5, 24, 24), np.uint16)
    dataset, summary = ingest_describing(tmp_path / "s", deep, ["lbp", "glcm", most])
    assert (summary.described, dataset.extract("lbp", "glcm", most).computed) == (5, 10)


def ingest_describing(location, source, specs, **options):
    """Without the extraction that a store's own `ingest` ends with."""
    _, summary = ingest(root.connect(location), "t", [source], Options(extract=specs, **options))
    return tx.open(location)["t"], summary
