"""Vendors' slides, against the pixels that were saved and against OpenSlide's own reading."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile

from tests.inputs import scanners
from tests.inputs.samples import COLOUR, put
from tests.servers import upload
from texstore.errors import InputError, TexstoreError
from texstore.inputs import Reading, read, survey
from texstore.inputs.files.base import DiskFile, MemoryFile
from texstore.inputs.formats import slide_handles, slides

KEEP = Reading("keep")
THREE_QUARTERS = np.kron([[1, 1], [1, 0]], np.ones((64, 64))) > 0


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """The folder in which slides are copied."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def rgb(source, page=0, crop=None):
    return np.moveaxis(
        read(source if isinstance(source, MemoryFile) else str(source), KEEP, page, crop).pixels, 0, -1
    )


def sizes(path):
    return [(page.height, page.width) for page in survey(str(path), KEEP).pages]


def by_openslide(path):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]


def held(path):
    with DiskFile(str(path)) as file:
        return MemoryFile(file)


def test_leica_gives_each_region_without_the_glass_or_the_macro(tmp_path):
    path = scanners.leica(tmp_path / "a.scn", [COLOUR, COLOUR[:100, 28:]])
    assert sizes(path) == [(128, 128), (100, 100)]
    np.testing.assert_array_equal(rgb(path), COLOUR)
    np.testing.assert_array_equal(rgb(path, 1, np.s_[5:90, 60:99]), COLOUR[5:90, 88:127])


def test_fluorescence_is_left_to_the_tiff_reader_only_where_that_is_right(tmp_path):
    small = scanners.LABEL[:32, :32]
    np.testing.assert_array_equal(
        rgb(scanners.leica(tmp_path / "a.scn", [COLOUR], "fluorescence", small)), COLOUR
    )
    for regions, macro in [([COLOUR, COLOUR], small), ([COLOUR], scanners.LABEL)]:
        with pytest.raises(InputError, match=r"b\.scn.*fluorescence"):
            sizes(scanners.leica(tmp_path / "b.scn", regions, "fluorescence", macro))


@pytest.mark.parametrize("scan", [scanners.ventana, scanners.trestle])
def test_overlaps_are_stitched_whatever_the_name(tmp_path, scan):
    path = scan(tmp_path / "a.tif")
    assert sizes(path) == [(120, 120)]
    np.testing.assert_array_equal(rgb(path), COLOUR[:120, :120])


@pytest.mark.parametrize(("scan", "name"), [(scanners.philips, "a.tiff"), (scanners.mirax, "a.mrxs")])
def test_what_was_never_scanned_is_invalid(tmp_path, scan, name):
    path = scan(tmp_path / name)
    assert sizes(path) == [(128, 128)]
    np.testing.assert_array_equal(read(str(path), KEEP).valid, THREE_QUARTERS)
    np.testing.assert_array_equal(rgb(path)[THREE_QUARTERS], COLOUR[THREE_QUARTERS])


@pytest.mark.parametrize(
    ("scan", "name"),
    [
        (scanners.aperio_ycbcr, "a.svs"),
        (scanners.hamamatsu_vms, "a.vms"),
        (scanners.hamamatsu_ndpi, "a.ndpi"),
    ],
)
def test_lossy_slides_give_openslides_colours(tmp_path, monkeypatch, scan, name):
    monkeypatch.setattr(slides, "_MOST_SIDE_AT_ONCE", 50)
    path = scan(tmp_path / name)
    assert len(sizes(path)) == 1
    np.testing.assert_array_equal(rgb(path), by_openslide(path))
    assert np.abs(rgb(path)[:, :128] - COLOUR.astype(int)).mean() < 3


def test_a_jpeg_svs_gives_openslides_pixels_without_it(test_data):
    path = test_data / "slide" / "cmu-1-small-region.svs"
    with tifffile.TiffFile(path) as tiff:
        assert slides.vendors_headers(tiff.pages.first, held(path)) is None
    np.testing.assert_array_equal(rgb(path), by_openslide(path))


def test_a_mirax_preview_is_never_read(tmp_path):
    path = scanners.mirax(tmp_path / "a.mrxs")
    (tmp_path / "a" / "Slidedat.ini").unlink()
    with pytest.raises(InputError, match=r"a\.mrxs.*OpenSlide"):
        sizes(path)
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(InputError, match=r"a\.mrxs.*only the preview"):
        sizes(path)


def test_a_dicom_label_is_refused_although_it_starts_as_a_tiff(tmp_path):
    path = put(tmp_path / "a.dcm", b"II*\0".ljust(128, b"\0") + rb"DICM ORIGINAL\PRIMARY\LABEL\NONE")
    with pytest.raises(InputError, match="patient"):
        sizes(path)


def test_a_slide_names_its_parts_and_follows_them(tmp_path):
    parts = slides.slide_parts(held(scanners.hamamatsu_vms(tmp_path / "v.vms")))
    assert parts == [str(tmp_path / f"v {number}.jpg") for number in range(4)]
    path = scanners.mirax(tmp_path / "a.mrxs")
    assert slides.slide_parts(held(path)) == sorted(map(str, (tmp_path / "a").iterdir()))
    for pixels in (COLOUR, ~COLOUR):
        scanners.mirax(path, pixels)
        time.sleep(0.06)  # until the files have stamps, and the handle is kept
        np.testing.assert_array_equal(rgb(held(path))[:64], pixels[:64])


def test_a_damaged_tile_spoils_no_other_read(tmp_path):
    source = held(scanners.mirax(tmp_path / "a.mrxs"))
    data = tmp_path / "a" / "Data0000.dat"
    data.write_bytes(data.read_bytes()[:-2000] + bytes(2000))
    time.sleep(0.06)
    with pytest.raises(InputError, match=r"a\.mrxs"):
        rgb(source)
    np.testing.assert_array_equal(rgb(source, 0, np.s_[:32, :32]), COLOUR[:32, :32])


def test_the_bytes_that_were_hashed_are_read_and_few_copies_are_kept(tmp_path, temporary):
    for shift in range(4):
        source = held(scanners.leica(tmp_path / "a.scn", [COLOUR[shift:]]))
        (tmp_path / "a.scn").write_bytes(b"something else")
        np.testing.assert_array_equal(rgb(source), COLOUR[shift:])
    assert len([*temporary.rglob("*.scn")]) == 2
    slide_handles._kept_handle.cache_clear()
    assert not [*temporary.rglob("*.scn")]


def test_no_room_for_a_copy_is_not_the_slides_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(TexstoreError, match="TMPDIR") as raised:
        rgb(held(scanners.trestle(tmp_path / "a.tif")))
    assert not isinstance(raised.value, InputError)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_share_one_copy_which_outlives_a_killed_child(tmp_path, temporary):
    source = held(scanners.leica(tmp_path / "a.scn", [COLOUR]))

    def is_right(top):
        return np.array_equal(rgb(source, 0, np.s_[top:, :]), COLOUR[top:])

    def child():
        rgb(held(scanners.trestle(tmp_path / "left.tif")))
        os._exit(not (is_right(3) and len([*temporary.rglob("*.scn")]) == 1))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(40)))
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert is_right(5)
    assert [*temporary.rglob("left.tif")]
    slide_handles._kept_handle.cache_clear()
    assert not [path for path in temporary.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("scan", "name"),
    [(scanners.ventana, "a.bif"), (scanners.mirax, "a.mrxs"), (scanners.hamamatsu_vms, "a.vms")],
)
def test_s3_gives_what_the_disk_gives(tmp_path, s3_url, scan, name):
    path = scan(tmp_path / name)
    for file in filter(lambda file: file.is_file(), tmp_path.rglob("*")):
        upload(f"{s3_url}/{file.relative_to(tmp_path)}", file.read_bytes())
    assert sizes(f"{s3_url}/{name}") == sizes(path)
    np.testing.assert_array_equal(rgb(f"{s3_url}/{name}"), rgb(path))


def test_other_files_do_not_import_openslide(tmp_path):
    tifffile.imwrite(tmp_path / "c.tif", COLOUR)
    paths = [put(tmp_path / "a.png", COLOUR), put(tmp_path / "b.jpg", COLOUR), tmp_path / "c.tif"]
    program = (
        "import sys; from texstore.inputs import Reading, read\n"
        "for path in sys.argv[1:]: read(path, Reading('keep'))\n"
        "sys.exit('openslide' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, *paths], check=False).returncode == 0


def test_a_folder_of_slides_is_ingested_without_their_parts(tmp_path, store):
    scanners.hamamatsu_vms(tmp_path / "in" / "v.vms")
    scanners.mirax(tmp_path / "in" / "m.mrxs")
    tiles = store.ingest("slides", tmp_path / "in", tile=64, min_valid=0.5).tiles()
    assert sorted(tiles["source"].values) == ["m.mrxs"] * 3 + ["v.vms"] * 8
