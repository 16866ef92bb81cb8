"""TIFF and Zarr: axes from metadata, and windows that touch only what lies under them."""

import tracemalloc
import zlib
from itertools import repeat

import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

from tests.inputs.samples import BRICK, COLOUR, pillow_grey, put
from tests.servers import upload
from texstore.errors import InputError
from texstore.inputs import Reading, discover, read, survey

KEEP = Reading("keep")
STACK = np.random.default_rng(0).integers(0, 4096, (2, 3, 70, 90), np.uint16)
WINDOWS = [np.s_[:, :], np.s_[17:69, 31:90], np.s_[32:48, 16:32], np.s_[69:, 89:]]


@pytest.fixture
def tif(tmp_path):
    return str(tmp_path / "image.tif")


def assert_holds(location, pages, reading=KEEP):
    """The file gives these (channel, y, x) pages, whole and by window."""
    promised = [
        (page.channels, page.height, page.width, page.dtype) for page in survey(location, reading).pages
    ]
    assert promised == [(*page.shape, page.dtype.name) for page in pages]
    for number, page in enumerate(pages):
        for window in WINDOWS:
            np.testing.assert_array_equal(read(location, reading, number, window).pixels, page[:, *window])


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"rowsperstrip": 7},
        {"rowsperstrip": 16, "compression": "lzw", "predictor": True},
        {"tile": (16, 32)},
        {"tile": (32, 32), "compression": "zstd", "bigtiff": True, "byteorder": ">"},
        {"byteorder": ">"},
        {"bitspersample": 12},
    ],
    ids=str,
)
@pytest.mark.parametrize("planar", [False, True])
def test_every_layout_of_bands(tif, layout, planar):
    pixels = STACK[0] if planar else np.moveaxis(STACK[0], 0, -1)
    tifffile.imwrite(tif, pixels, photometric="minisblack", planarconfig=2 if planar else 1, **layout)
    assert_holds(tif, STACK[:1], Reading())


@pytest.mark.parametrize(
    "flavour", [{"imagej": True}, {"ome": True}, {"ome": True, "tile": (16, 16)}, {}], ids=str
)
def test_a_channel_axis_joins_pages(tif, flavour):
    tifffile.imwrite(tif, STACK, photometric="minisblack", metadata={"axes": "ZCYX"}, **flavour)
    assert_holds(tif, STACK)


def test_an_imagej_stack_with_one_header(tif):
    tifffile.imwrite(tif, STACK[0], imagej=True, truncate=True, metadata={"axes": "ZYX"})
    assert_holds(tif, STACK[0][:, None])


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_of_other_sizes_are_no_pyramid(tif, metadata):
    pages = [np.tile(BRICK, (2, 2)), BRICK]
    for page in pages:
        tifffile.imwrite(tif, page, append=True, metadata=metadata)
    assert_holds(tif, [page[None] for page in pages])


def test_one_file_of_a_multi_file_ome_tiff_gives_its_own_pages(tif):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0"><UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(["other.tif", "image.tif"])
    )
    description = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1"><Image ID="0">'
        '<Pixels ID="0" DimensionOrder="XYZCT" Type="uint8" SizeX="128" SizeY="128" SizeZ="2" SizeC="1" '
        f'SizeT="1"><Channel ID="0"/>{planes}</Pixels></Image></OME>'
    )
    tifffile.imwrite(tif, BRICK, description=description, metadata=None)
    assert_holds(tif, [BRICK[None]])


@pytest.mark.parametrize("subifds", [0, 1])
def test_a_pyramid_gives_its_full_size(tif, subifds):
    with tifffile.TiffWriter(tif) as writer:
        writer.write(COLOUR, tile=(32, 32), subifds=subifds, metadata=None)
        writer.write(COLOUR[::2, ::2], tile=(32, 32), subfiletype=1, metadata=None)
    assert_holds(tif, [pillow_grey(COLOUR)[None]], Reading())


def test_a_slide_gives_its_specimen_without_label_or_thumbnail(tif):
    about = {"description": "Aperio Image Library v12\n128x128 |AppMag = 20", "metadata": None}
    with tifffile.TiffWriter(tif) as writer:
        writer.write(COLOUR, tile=(48, 48), compression="jpeg", **about)
        writer.write(COLOUR[::4, ::4], **about)
        writer.write(COLOUR[::2, ::2], tile=(48, 48), compression="jpeg", **about)
        writer.write(np.tile(COLOUR, (2, 1, 1)), subfiletype=9, description="Aperio\nmacro", metadata=None)
    assert_holds(tif, [np.moveaxis(tifffile.imread(tif), -1, 0)])
    assert survey(tif, KEEP).pages[0].block == (48, 48)


def test_a_fourth_sample_is_alpha_only_when_the_file_says_so(tif):
    pixels = np.dstack([COLOUR, BRICK > 100])
    tifffile.imwrite(tif, pixels, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(read(tif, Reading()).valid, BRICK > 100)
    tifffile.imwrite(tif, pixels, photometric="rgb", extrasamples=["unspecified"])
    assert_holds(tif, [np.moveaxis(pixels, -1, 0)], Reading())


def test_an_inner_mask_and_unwritten_tiles_are_invalid(tif):
    with tifffile.TiffWriter(tif) as writer:
        tiles = iter([BRICK[:64], None])
        writer.write(tiles, shape=(128, 128), dtype="u1", tile=(64, 128), compression="zlib", metadata=None)
        writer.write(BRICK > 100, subfiletype=4, photometric="mask", metadata=None)
    assert len(survey(tif, KEEP).pages) == 1
    np.testing.assert_array_equal(read(tif, KEEP).valid, (BRICK > 100) & (np.arange(128) < 64)[:, None])


def test_lerc_keeps_its_gaps(tif):
    segment = imagecodecs.lerc_encode(BRICK.astype("f4"), masks=BRICK > 100)
    tifffile.imwrite(
        tif, iter([segment]), shape=BRICK.shape, dtype="f4", tile=BRICK.shape, compression="lerc"
    )
    np.testing.assert_array_equal(read(tif, KEEP).valid, BRICK > 100)


def test_the_orientation_tag_turns_windows_and_blocks(tif):
    tifffile.imwrite(tif, STACK[0, 0], tile=(16, 32), extratags=[(274, "H", 1, 6)])
    assert_holds(tif, [np.rot90(STACK[0, 0], -1)[None]])
    assert survey(tif, KEEP).pages[0].block == (32, 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", [{}, {"compression": "zlib"}, {"tile": (16, 16)}, {"imagej": True}], ids=str
)
def test_a_stack_cut_anywhere_is_an_error(tmp_path, tif, layout):
    tifffile.imwrite(tif, STACK.reshape(6, 70, 90)[:, :20, :20], **layout)
    data = (tmp_path / "image.tif").read_bytes()
    for tenths in range(1, 10):
        with pytest.raises(InputError, match=r"cut\.tif"):
            survey(str(put(tmp_path / "cut.tif", data[: len(data) * tenths // 10])), KEEP)


def test_a_header_that_claims_more_than_it_holds_is_refused(tif):
    tifffile.imwrite(tif, BRICK, tile=(64, 64), compression="zlib", metadata=None)
    for side, cause in [(50_000, "holds fewer"), (2**31, "limit")]:
        with tifffile.TiffFile(tif, mode="r+") as tiff:
            for name in ("ImageWidth", "ImageLength"):
                tiff.pages.first.tags[name].overwrite(side, dtype="I")
        with pytest.raises(InputError, match=cause):
            survey(tif, KEEP)


@pytest.mark.parametrize("tiled", [True, False])
def test_a_gigapixel_scene_is_read_by_window_and_never_whole(tif, tiled):
    tiles = repeat(zlib.compress(bytes(512 * 512)), 79 * 79)
    layout = {"data": tiles, "tile": (512, 512), "compression": "zlib"} if tiled else {}  # else a sparse file
    tifffile.imwrite(tif, shape=(40_000, 40_000), dtype="u1", **layout)
    tracemalloc.start()
    pixels = read(tif, KEEP, crop=np.s_[30_000:32_000, 39_000:]).pixels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pixels.shape == (1, 2000, 1000)
    assert peak < 50e6
    with pytest.raises(InputError, match="`tile=`"):
        read(tif, KEEP)


def test_a_rewritten_file_is_never_read_by_its_old_headers(tif, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 2**62)  # no stamp is too fresh to be kept
    for pixels in (BRICK, STACK[0, 0]):
        tifffile.imwrite(tif, pixels)
        assert_holds(tif, [pixels[None]])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_xarray_group_gives_its_axes_and_nodata(tmp_path, zarr_format):
    scene = xr.DataArray(
        STACK.astype("f4"), dims=("time", "band", "lat", "lon"), coords={"lat": np.arange(70)}
    )
    encoding = {"a": {"_FillValue": float(STACK[0, 0, 0, 0]), "chunks": (1, 32, 16, 2)}}
    dataset = scene.transpose("time", "lon", "lat", "band").to_dataset(name="a")
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False, encoding=encoding)
    location = str(tmp_path / "a.zarr")
    assert_holds(location, STACK.astype("f4"))
    assert survey(location, KEEP).pages[0].block == (16, 32)
    np.testing.assert_array_equal(read(location, KEEP).valid, (STACK[0] != STACK[0, 0, 0, 0]).all(axis=0))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_gives_its_full_size_without_its_labels(tmp_path, zarr_format):
    pyramid = {
        "multiscales": [{"axes": [{"name": n} for n in "zcyx"], "datasets": [{"path": "0"}, {"path": "1"}]}]
    }
    attributes = pyramid if zarr_format == 2 else {"ome": pyramid}
    group = zarr.create_group(tmp_path / "a.ome.zarr", zarr_format=zarr_format, attributes=attributes)
    for name, pixels in {"0": STACK, "1": STACK[..., ::2, ::2], "labels/cells": STACK[0, 0]}.items():
        group.create_array(name, data=pixels)
    (found,) = discover([tmp_path])
    assert found.relative == "a.ome.zarr"
    assert_holds(found.location, STACK)


def test_a_plate_is_found_well_by_well(tmp_path):
    wells = [{"path": "A/1"}, {"path": "B/2"}]
    plate = zarr.create_group(tmp_path / "plate.zarr", attributes={"ome": {"plate": {"wells": wells}}})
    for well, fields in zip(wells, STACK, strict=True):
        for number, field in enumerate(fields):
            plate.create_array(f"{well['path']}/{number}", data=field)
    first, second = discover([tmp_path / "plate.zarr"])
    assert (first.relative, second.relative) == ("A/1", "B/2")
    assert_holds(second.location, STACK[1][:, None])


def test_a_zarr_digest_follows_its_chunks_and_unnamed_axes_are_not_guessed(tmp_path):
    location = str(tmp_path / "a.zarr")
    array = zarr.create_array(location, data=BRICK, chunks=(64, 64))
    before = survey(location, KEEP).digest
    array[100, 100] = 0
    assert survey(location, KEEP).digest != before
    zarr.create_array(location, data=COLOUR, overwrite=True)
    with pytest.raises(InputError, match=r"a\.zarr.*Name them"):
        survey(location, KEEP)


def test_s3_gives_what_the_disk_gives(tmp_path, s3_url):
    scene = np.random.default_rng(0).integers(0, 256, (700, 700), np.uint8)
    put(tmp_path / "ok" / "a b.png", BRICK)
    put(tmp_path / "old.tex" / "texstore.json", b"{}")
    put(tmp_path / "old.tex" / "hidden.png", BRICK)
    tifffile.imwrite(tmp_path / "ok" / "b.tif", scene, tile=(64, 64))
    zarr.create_array(tmp_path / "c.zarr", data=scene, chunks=(400, 400))
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        upload(f"{s3_url}/{path.relative_to(tmp_path)}", path.read_bytes())
    remote, local = discover([s3_url]), discover([tmp_path])
    assert [(image.relative, image.size) for image in remote] == [
        (image.relative, image.size) for image in local
    ]
    for there, here in zip(remote, local, strict=True):
        afar, at_hand = survey(there.location, KEEP), survey(here.location, KEEP)
        assert (afar.digest, afar.pages) == (at_hand.digest, at_hand.pages)
        far, near = (read(image.location, KEEP, crop=np.s_[-99:, 9:]).pixels for image in (there, here))
        np.testing.assert_array_equal(far, near)
    named = discover([f"{s3_url}/*/*.png", f"{s3_url}/c.zarr", f"{s3_url}/ok/b.tif"])
    assert [image.location for image in named] == [image.location for image in remote]
    with pytest.raises(InputError, match="No images"):
        discover([f"{s3_url}/o"])
    with pytest.raises(InputError, match=r"gone\.png"):
        survey(f"{s3_url}/gone.png", KEEP)
