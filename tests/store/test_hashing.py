"""Pixels are filed under the digest of the very bytes that they were decoded from."""

import errno
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from PIL import Image

import texstore as tx
from tests.store.helpers import by_source, described, labels_of, save
from texstore import cluster
from texstore.ingest import BadFilesError
from texstore.inputs.files import folders
from texstore.inputs.reader import surveys
from texstore.storage import log, pieces
from texstore.storage.draft import put_files
from texstore.storage.folder import Folder
from texstore.storage.table import read_pieces


def between_hashing_and_decoding(change):
    return cluster.watching(
        lambda label, done, total: (label, done) == ("Reading headers", total) and change()
    )


def write_tiff(path, pixels):
    tifffile.imwrite(path, pixels, tile=(16, 16))


def write_zarr(path, pixels):
    zarr.create_array(str(path), data=pixels, chunks=(16, 16), overwrite=True)


def write_png(path, pixels):
    Image.fromarray(pixels).save(path)


@pytest.mark.slow
@pytest.mark.parametrize("changing", ["image", "mask"])
@pytest.mark.parametrize(
    ("name", "write", "most_held"),
    [("a.png", write_png, 100), ("a.tif", write_tiff, 100), ("a.zarr", write_zarr, 1 << 20)],
)
def test_a_file_that_changes_meanwhile_leaves_no_trace(
    store, tmp_path, monkeypatch, changing, name, write, most_held
):
    monkeypatch.setattr(surveys, "MOST_BYTES_HELD", most_held)
    first, second = np.random.default_rng(0).integers(1, 256, (2, 32, 32), np.uint8)
    second[:8] = 0
    for folder in ("image", "mask"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / name, first)
    sources = {"masks": tmp_path / "mask"}
    with (
        between_hashing_and_decoding(lambda: write(tmp_path / changing / name, second)),
        pytest.raises(BadFilesError, match=f"{changing}/{name}: it changed while it was read"),
    ):
        store.ingest("d", tmp_path / "image", **sources)
    write(tmp_path / changing / name, first)
    (tile,) = store.ingest("d", tmp_path / "image", **sources).read([0])
    np.testing.assert_array_equal(tile.pixels[0, 0], first)
    assert tile.valid is None


@pytest.mark.slow
@pytest.mark.parametrize("reread", [False, True])
@pytest.mark.parametrize("frame", ["00.png", "01.png"])
def test_a_frame_is_never_served_for_the_one_before(store, textures, frame, reread):
    path = textures / "brick" / frame
    save(path, 0)
    with between_hashing_and_decoding(lambda: save(path, 1)):
        store.ingest("live", textures, skip_bad=True, reread=reread)
    for seed in (0, 1):
        save(path, seed)
        assert by_source(store.ingest(f"archive{seed}", path)) == {frame: described(path)}


def test_two_fresh_data_sets_do_not_share_a_graph(store):
    stacks = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 16), np.uint8)
    views = [store.ingest(name, stack).tiles() for name, stack in zip("ab", stacks, strict=True)]
    np.testing.assert_array_equal(xr.concat(views, "tile"), stacks.reshape(6, 16, 16))


def misfile(store, name, source, as_source):
    """Give one file the tiles of another, as a store written by the first release may have it."""
    version = log.newest(store._objects, name)
    table = read_pieces(version).set_index("source", drop=False).rename_axis(None)
    put = table.loc[[source]].assign(**table.loc[as_source, [*pieces.STORED]])
    put_files(version, put.astype(pieces.COLUMNS), "ingest", version.facts)


@pytest.mark.slow
def test_rereading_mends_every_data_set_and_keeps_labels_and_features(store, textures, cli):
    right = by_source(store.ingest("live", textures).relabel({"brick/00.png": "suspect"}))
    misfile(store, "live", "brick/00.png", "grass/00.png")
    assert by_source(store.ingest("archive", textures)) != right
    summary = cli("ingest", store.location, "archive", textures, "--reread", "--json").json
    assert (summary["mended"], summary["added"], summary["version"]) == (2, 0, 2)
    assert store["live"].extract("lbp").computed == 0
    assert by_source(store["live"]) == by_source(store["archive"]) == right
    assert by_source(store.ingest("later", textures)) == right
    assert labels_of(store["live"])["brick/00.png"] == "suspect"
    assert store.ingest("live", textures / "brick", reread=True).ingested.mended == 0


def test_rereading_finds_a_wrong_mask_over_the_right_pixels(store, tmp_path):
    for name, cut in (("a.png", 20), ("b.png", 28)):
        save(tmp_path / "in" / name)
        (tmp_path / "masks").mkdir(exist_ok=True)
        Image.fromarray(np.tile(np.arange(48) < cut, (48, 1))).save(tmp_path / "masks" / name)
    right = by_source(store.ingest("d", tmp_path / "in", masks=tmp_path / "masks"))
    misfile(store, "d", "a.png", "b.png")
    assert by_source(store.ingest("d", tmp_path / "in", masks=tmp_path / "masks", reread=True)) == right


def test_a_disk_that_goes_away_is_no_bad_file(store, textures, monkeypatch):
    def stale(location):
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(folders, "DiskFile", stale)
    with pytest.raises(tx.TexstoreError, match="Stale file handle") as raised:
        store.ingest("t", textures, skip_bad=True)
    assert not isinstance(raised.value, tx.InputError)


def png_claiming(side, padding):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(b"") + bytes(padding))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("options", [{}, {"tile": 32}])
def test_a_tiny_file_that_claims_a_huge_image_is_a_bad_file(store, textures, options):
    (textures / "brick" / "bomb.png").write_bytes(png_claiming(32_768, 0))
    (failure,) = store.ingest("t", textures, skip_bad=True, **options).ingested.failed
    assert "claims 32,768 × 32,768" in failure["error"]


def test_an_image_too_large_for_one_tile_is_a_bad_file(store, textures):
    (textures / "brick" / "huge.png").write_bytes(png_claiming(32_768, 4 << 20))
    (failure,) = store.ingest("t", textures, skip_bad=True).ingested.failed
    assert "`tile=256`" in failure["error"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit")
def test_an_image_that_does_not_fit_in_memory_is_a_bad_file(tmp_path):
    save(tmp_path / "in" / "a.png", size=(256, 256))
    (tmp_path / "in" / "huge.png").write_bytes(png_claiming(32_768, 4 << 20))
    command = [sys.executable, "-m", "texstore", "ingest", "s", "d", "in", "--tile", "256", "--skip-bad"]
    done = subprocess.run(
        ["prlimit", "--as=3400000000", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "do not fit in memory" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("as_array", [False, True])
def test_the_size_of_overlapping_tiles_is_said_first_and_must_fit(store, tmp_path, monkeypatch, as_array):
    pixels = save(tmp_path / "a.png", size=(256, 256))
    source = pixels if as_array else tmp_path / "a.png"
    with pytest.raises(tx.TexstoreWarning, match=r"37,249 tiles take 152\.6 MB, 2,328 times"):
        store.ingest("d", source, tile=64, stride=1)
    monkeypatch.setattr(Folder, "free_bytes", lambda self: 10**8)
    with pytest.raises(tx.StoreError, match=r"152\.6 MB.*100\.0 MB free.*larger stride"):
        store.ingest("d", source, tile=64, stride=1)
    assert not list(store._objects.walk("tiles"))
