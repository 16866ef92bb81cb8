"""Source images on S3: odd keys, objects that change, and outages, which are never bad files."""

import io
import json
import multiprocessing
import os

import numpy as np
import pytest
import zarr
from PIL import Image

from tests.servers import Refusal, Without, upload
from texstore.errors import BucketError, InputError
from texstore.inputs import Reading, discover, read
from texstore.inputs.files.base import HEAD_BYTES
from texstore.inputs.files.folders import open_file

GREY = Reading("grey", None)
SCENE = np.random.default_rng(0).integers(1, 256, (64, 64), np.uint8)
OUTAGES = [
    Refusal(503, "SlowDown"),
    Refusal(404),
    Refusal(404, "NoSuchBucket"),
    Refusal(400, "ExpiredToken"),
    Refusal(403, "RequestTimeTooSkewed"),
    Refusal(403, "InvalidAccessKeyId"),
    Refusal(403, "SignatureDoesNotMatch"),
]


def png(shift=0):
    Image.fromarray(np.roll(SCENE, shift)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def upload_folder(folder, url):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        upload(f"{url}/{path.relative_to(folder)}", path.read_bytes())


@pytest.fixture
def sources(s3_url, tmp_path, monkeypatch):
    """A prefix that holds `a.png`, `b.png` and the group `c.zarr`."""
    monkeypatch.setenv("TEXSTORE_S3_PATIENCE", "1ms")
    zarr.create_group(tmp_path / "c.zarr").create_array("x", data=SCENE, chunks=(32, 64))
    upload_folder(tmp_path / "c.zarr", f"{s3_url}/in/c.zarr")
    upload(f"{s3_url}/in/a.png", png(1))
    upload(f"{s3_url}/in/b.png", png(2))
    return f"{s3_url}/in"


@pytest.mark.slow
@pytest.mark.parametrize("outage", OUTAGES, ids=str)
def test_an_outage_is_no_missing_chunk_and_no_bad_file(sources, proxy, outage):
    for name, request in [("a.png", "a.png"), ("c.zarr", "x/c/1/0"), ("c.zarr", "x/zarr.json")]:
        proxy.heal()
        proxy.inject(outage, request)
        with pytest.raises(BucketError, match=str(outage.status)):
            read(f"{sources}/{name}", GREY)


@pytest.mark.slow
@pytest.mark.parametrize("request_", ["a.png", "x/c/1/0", "x/zarr.json"])
def test_skipping_bad_files_skips_none_in_an_outage(sources, proxy, store, request_):
    proxy.inject(Refusal(503, "SlowDown"), request_)
    with pytest.raises(BucketError, match="SlowDown"):
        store.ingest("t", sources, skip_bad=True)
    proxy.heal()
    assert len(store.ingest("t", sources, skip_bad=True)) == 3


def test_one_forbidden_object_is_a_bad_file_and_revoked_access_is_not(sources, proxy):
    proxy.inject(Refusal(403, "AccessDenied"), "/a.png|/x/c/1/0")
    for name in ("a.png", "c.zarr"):
        with pytest.raises(InputError, match=f"{name}: Permission denied"):
            read(f"{sources}/{name}", GREY)
    proxy.inject(Refusal(403, "AccessDenied"))
    with pytest.raises(BucketError, match="AccessDenied"):
        read(f"{sources}/b.png", GREY)


def test_an_outage_does_not_hide_a_plate(sources, proxy):
    plate = {"attributes": {"ome": {"plate": {"wells": [{"path": "A/1"}]}}}}
    upload(f"{sources}/p.zarr/zarr.json", json.dumps(plate).encode())
    assert discover([sources])[-1].relative == "p.zarr/A/1"
    proxy.inject(Refusal(503), "p.zarr/zarr.json")
    with pytest.raises(BucketError):
        discover([sources])


def test_a_missing_bucket_is_said_to_be(s3_url):
    with pytest.raises(BucketError, match="no such bucket"):
        discover([f"{s3_url}-not/a.png"])


def test_a_small_file_takes_one_request_and_has_the_stamp_of_its_listing(sources, proxy):
    found = discover([sources])[0]
    proxy.requests.clear()
    with open_file(found.location) as file:
        assert (file.whole(), file.stamp(), proxy.count()) == (png(1), found.stamp, 1)


def test_spans_that_are_near_share_a_request(s3_url, proxy):
    upload(f"{s3_url}/a", data := np.random.default_rng(0).bytes(3 << 20))
    spans = [(3_000_000, 9), (300_000, 5000), (0, 0), (301_000, 10), (500_000, 7), (3_000_009, 1)]
    with open_file(f"{s3_url}/a") as file:
        assert file.read_spans(spans) == [data[offset : offset + length] for offset, length in spans]
    assert proxy.count("GET") == 3


@pytest.mark.parametrize("has_if_match", [True, False])
def test_two_versions_of_an_object_are_never_mixed(s3_url, proxy, has_if_match):
    if not has_if_match:
        proxy.inject(Without("If-Match"))
    upload(f"{s3_url}/a", b"1" * (HEAD_BYTES + 9))
    with open_file(f"{s3_url}/a") as file:
        upload(f"{s3_url}/a", b"2" * (HEAD_BYTES + 9))
        with pytest.raises(InputError, match="changed while it was read"):
            file.whole()


def test_images_under_odd_keys_are_read_and_labelled(s3_url, store):
    names = {
        "oak//1.png": "oak/1.png",
        "oak/./2.png": "oak/2.png",
        "elm/../oak/3.png": "oak/3.png",
        "/oak/4.png": "oak/4.png",
        "oak/50% a+b #1?%2F.png": "oak/50% a+b #1?%2F.png",
        "oak/6\r.png": "oak/6\r.png",
    }
    for shift, key in enumerate(names):
        upload(f"{s3_url}/in/{key}", png(shift))
        (alone,) = discover([f"{s3_url}/in/{key}"])
        np.testing.assert_array_equal(read(alone.location, GREY).pixels[0], np.roll(SCENE, shift))
    for key in ("in", "in/", "in/oak/", "in/oak_$folder$", "in/logs//run.txt", "in/Icon\r", "in/x.png/"):
        upload(f"{s3_url}/{key}", b"")
    tiles = store.ingest("t", f"{s3_url}/in").tiles()
    assert sorted(tiles["source"].values) == sorted(names.values())
    assert set(tiles["label"].values) == {"oak"}


def test_keys_that_differ_by_a_slash_are_two_images(s3_url, store):
    upload(f"{s3_url}/oak/1.png", png(1))
    upload(f"{s3_url}/oak//1.png", png(2))
    assert len(set(store.ingest("t", s3_url).tiles()["source"].values)) == 2


def test_markers_and_odd_keys_inside_a_zarr_do_no_harm(sources, store):
    before = discover([sources])
    for key in ("", "/", "/x", "/x/", "/x/c/", "/x/c/0/", "/x_$folder$"):
        upload(f"{sources}/c.zarr{key}", b"")
    assert discover([sources]) == before
    for key in ("Icon\r", "/run.txt", "./run.txt", "x/c//0"):
        upload(f"{sources}/c.zarr/{key}", b"text")
    np.testing.assert_array_equal(store.ingest("t", f"{sources}/c.zarr").tiles().squeeze(), SCENE)


def test_a_sharded_zarr_with_an_unwritten_shard_is_read(s3_url, tmp_path):
    array = zarr.create_array(tmp_path, shape=(64, 64), dtype="u1", chunks=(8, 8), shards=(32, 64))
    array[:32] = SCENE[:32]
    upload_folder(tmp_path, f"{s3_url}/a.zarr")
    pixels = read(f"{s3_url}/a.zarr", GREY, crop=np.s_[20:40, 9:20]).pixels
    np.testing.assert_array_equal(pixels[0], array[20:40, 9:20])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_what_its_parent_has_read(sources):
    def is_read():
        return (read(f"{sources}/c.zarr", GREY).pixels == SCENE).all()

    assert is_read()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not is_read()))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
