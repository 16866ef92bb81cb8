"""Georeferenced rasters are read as rasterio reads them."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image

from tests.inputs.samples import BRICK, COLOUR, encoded, put, raster
from tests.servers import upload
from texstore.errors import BucketError, InputError
from texstore.inputs import Reading, read, survey
from texstore.inputs.files.base import DiskFile

KEEP = Reading("keep")
VALID = BRICK > 100
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def valid_in(picture):
    return np.ones(picture.pixels.shape[1:], bool) if picture.valid is None else picture.valid


def random_raster(folder, rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    suffix = pick("tif", "tif", "tif", "tif", "jp2", "img", "bil")
    types = ["u1", "u2", "i2"] + ([] if suffix == "jp2" else ["i4", "u4", "f4", "f8"])
    dtype, gap = np.dtype(pick(*types)), pick(None, "nodata", "mask", "side mask", "alpha")
    has_alpha = gap == "alpha" and suffix == "tif" and dtype.char in "BH"
    shape = (pick(2, 4) if has_alpha else pick(1, 2, 3, 4, 5), *rng.integers(40, 100, 2))
    bands, valid = rng.integers(10, 250, shape).astype(dtype), rng.random(shape[1:]) > 0.2
    valid[:32, :32] = False
    options = {
        "tif": {
            "compress": pick("none", "lzw", "deflate", "zstd", "packbits", "lerc", "lerc_deflate"),
            "interleave": pick("pixel", "band"),
            "endianness": pick("little", "big"),
            "bigtiff": pick("yes", "no"),
            "sparse_ok": pick(True, False),
            **pick({}, {"blockysize": 7}, {"tiled": True, "blockxsize": 32, "blockysize": 16}),
        },
        "jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
        "img": {"driver": "HFA", "compressed": pick(True, False)},
        "bil": {"driver": "ENVI", "interleave": pick("bil", "bip", "bsq")},
    }[suffix]
    if options.get("compress", "").startswith("lerc"):
        options["endianness"] = "little"
    if gap == "nodata":
        options["nodata"] = pick(0, 7, *([np.nan, -9999.9, float(np.finfo("f4").min)] * (dtype.kind == "f")))
    bands[:, ~valid] = options.get("nodata", 0)
    if has_alpha:
        bands[-1] = valid * np.iinfo(dtype).max
        options |= {"alpha": "yes", "photometric": "rgb" if len(bands) == 4 else "minisblack"}
    mask = valid if gap in ("mask", "side mask") else None
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=gap == "mask"):
        path = raster(folder / f"a.{suffix}", bands, mask=mask if suffix != "jp2" else None, **options)
    if pick(False, False, True) and suffix != "bil":
        rasterio.shutil.copy(path, path := str(folder / "a.vrt"), driver="VRT")
    return path, len(bands) - has_alpha


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(n, marks=pytest.mark.slow) for n in range(30, 300))]
)
def test_a_generated_raster_is_read_as_rasterio_reads_it(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path, count = random_raster(tmp_path, rng)
    with rasterio.open(path) as theirs:
        pixels = theirs.read()[:count]
        is_infrared = count == 4 and theirs.colorinterp[3].name == "alpha" and theirs.nodata is None
        has_mask = not is_infrared or "alpha" not in [flag.name for flag in theirs.mask_flag_enums[0]]
        valid = theirs.read_masks()[:count].all(axis=0) if has_mask else np.ones(theirs.shape, bool)
    (top, bottom), (left, right) = (np.sort(rng.choice(side + 1, 2, replace=False)) for side in valid.shape)
    for crop in (np.s_[:, :], np.s_[top:bottom, left:right]):
        ours = read(path, KEEP, 0, crop)
        np.testing.assert_array_equal(valid_in(ours), valid[crop])
        np.testing.assert_array_equal(
            ours.pixels[:, valid[crop]], pixels[:, *crop][:, valid[crop]], strict=True
        )


@pytest.mark.parametrize(("text", "value"), [("-3.40282e+38", np.finfo("f4").min), ("0", 0), ("-9,5", -9.5)])
def test_nodata_is_found_however_it_was_printed(tmp_path, text, value):
    pixels = np.where(VALID, BRICK, value).astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, text)])
    np.testing.assert_array_equal(read(str(tmp_path / "a.tif"), KEEP).valid, VALID)


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_side_file_counts_as_soon_as_it_changes(tmp_path, suffix):
    path = str(put(tmp_path / f"a.{suffix}", BRICK))
    for value in (99, 100):
        band = f'<PAMRasterBand band="1"><NoDataValue>{value}</NoDataValue></PAMRasterBand>'
        put(tmp_path / f"a.{suffix}.aux.xml", f"<PAMDataset>{band}</PAMDataset>".encode())
        survey(path, KEEP)
        np.testing.assert_array_equal(read(path, KEEP).valid, value != BRICK)
    put(tmp_path / f"a.{suffix}.aux.xml", b"<PAMDataset><PAMRaster")
    with pytest.raises(InputError, match=r"aux\.xml is not XML"):
        read(path, KEEP)


def test_a_mask_must_lie_on_its_image(tmp_path):
    image, marks = raster(tmp_path / "a.tif", BRICK[None]), VALID[None].astype("u1")
    shifted = rasterio.Affine(10, 0, 500_020, 0, -10, 4e6)
    for place in ({"transform": shifted}, {"crs": "EPSG:32634"}):
        with pytest.raises(InputError, match="lies elsewhere"):
            survey(image, KEEP, raster(tmp_path / "mask.tif", marks, **place))
    for place in ({}, {"crs": "+proj=utm +zone=33 +ellps=WGS84"}, {"crs": None, "transform": None}):
        assert survey(image, KEEP, raster(tmp_path / "mask.tif", marks, **place)).pages


@pytest.mark.parametrize("compress", ["none", "lerc"])
def test_a_scenes_fourth_band_is_alpha_only_if_it_looks_it(tmp_path, compress):
    for fourth, channels in ((BRICK, 4), (VALID * np.uint8(255), 3)):
        path = raster(tmp_path / f"{channels}.tif", np.stack([*COLOUR.T, fourth]), compress=compress)
        assert len(read(path, KEEP).pixels) == channels
    np.testing.assert_array_equal(read(path, KEEP).valid, VALID)


@pytest.mark.parametrize("layout", [{}, {"tiled": True}], ids=str)
def test_a_wholly_sparse_scene_is_nodata_or_zeros(tmp_path, layout):
    for nodata in (None, 0):
        path = raster(tmp_path / f"{nodata}.tif", 0 * BRICK[None], sparse_ok=True, nodata=nodata, **layout)
        picture = read(path, KEEP)
        assert not picture.pixels.any()
        assert (valid_in(picture) == (nodata is None)).all()


@pytest.mark.parametrize("codec", ["jp2", "j2k"])
@pytest.mark.parametrize("pixels", [BRICK, COLOUR, np.dstack([COLOUR, BRICK])], ids=["grey", "RGB", "RGBA"])
def test_a_photograph_in_jpeg_2000_keeps_its_colours(tmp_path, codec, pixels):
    data = encoded(pixels, "JPEG2000", no_jp2=codec == "j2k")
    picture = read(str(put(tmp_path / "a.jp2", data)), Reading())
    np.testing.assert_array_equal(picture.pixels, [Image.fromarray(pixels).convert("L")])
    with pytest.raises(InputError, match=r"cut\.jp2"):
        read(str(put(tmp_path / "cut.jp2", data[:-500])), KEEP)


def test_ycbcr_and_old_style_jpeg_give_rgb(tmp_path):
    put(tmp_path / "ycbcr.tif", Image.fromarray(COLOUR).convert("YCbCr"))
    stream = imagecodecs.jpeg8_encode(COLOUR, level=98, subsampling="420")
    start = 8 + 2 + 12 * 11 + 4
    tags = {256: 128, 257: 128, 258: 8, 259: 6, 262: 6, 273: start, 277: 3, 278: 128, 279: len(stream)}
    entries = [
        struct.pack("<HHII", code, 4, 1, n) for code, n in (tags | {513: start, 514: len(stream)}).items()
    ]
    put(tmp_path / "old.tif", b"II*\0\x08\0\0\0\x0b\0" + b"".join(entries) + bytes(4) + stream)
    for name in ("ycbcr.tif", "old.tif"):
        assert abs(read(str(tmp_path / name), KEEP).pixels.transpose(1, 2, 0) - COLOUR.astype(int)).mean() < 3


def netcdf(path, variables, sizes):
    from scipy.io import netcdf_file

    with netcdf_file(path, "w") as file:
        for name, size in sizes.items():
            file.createDimension(name, size)
        for name, (axes, values, attributes) in variables.items():
            variable = file.createVariable(name, values.dtype, axes)
            variable[:] = values
            for key, value in attributes.items():
                setattr(variable, key, value)
    return str(path)


@pytest.mark.parametrize("run_bytes", [1, 1 << 24])
def test_netcdf_gives_each_time_of_each_variable_and_no_coordinates(tmp_path, monkeypatch, run_bytes):
    monkeypatch.setattr("texstore.inputs.formats.netcdf._RUN_BYTES", run_bytes)
    cube = np.arange(2 * 3 * 20 * 30, dtype="f4").reshape(2, 3, 20, 30)
    variables = {
        "y": (("y",), -np.arange(20.0), {"axis": "Y"}),
        "x": (("x",), np.arange(30.0), {"axis": "X"}),
        "sun": (("y", "x"), cube[0, 0], {}),
        "time_bnds": (("time", "band"), cube[..., 0, 0], {}),
        "light": (("time", "band", "y", "x"), cube, {"_FillValue": np.float32(5), "coordinates": "sun"}),
    }
    path = netcdf(tmp_path / "a.nc", variables, {"time": 2, "band": 3, "y": 20, "x": 30})
    assert len(survey(path, KEEP).pages) == 2
    for page, pixels in enumerate(cube):
        picture = read(path, KEEP, page)
        np.testing.assert_array_equal(picture.pixels, pixels)
        np.testing.assert_array_equal(valid_in(picture), (pixels != 5).all(axis=0))
    with pytest.raises(InputError, match=r"cut\.nc"):
        read(str(put(tmp_path / "cut.nc", (tmp_path / "a.nc").read_bytes()[:-6000])), KEEP, 1)


def test_netcdf_without_a_raster_is_not_called_damaged(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"depth": (("time",), np.arange(3.0), {})}, {"time": 3})
    with pytest.raises(InputError, match="no raster"):
        survey(path, KEEP)


def test_netcdf_4_is_read(tmp_path):
    rasterio.shutil.copy(raster(tmp_path / "a.tif", BRICK[None]), tmp_path / "a.nc", "netCDF", format="NC4")
    np.testing.assert_array_equal(read(str(tmp_path / "a.nc"), KEEP).pixels[0], BRICK)


def mosaic(*names, band=""):
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="128" ySize="128"/>'
        f'<DstRect xOff="{128 * n}" yOff="0" xSize="128" ySize="128"/></SimpleSource>'
        for n, name in enumerate(names)
    )
    size = f'rasterXSize="{128 * len(names)}" rasterYSize="128"'
    content = f'<VRTRasterBand dataType="Byte" {band}>{sources}</VRTRasterBand>'
    return f"<VRTDataset {size}>{content}</VRTDataset>".encode()


def test_a_mosaic_is_its_parts_on_a_disk_and_on_s3(tmp_path, s3_url):
    put(tmp_path / "parts/a b.tif", BRICK), put(tmp_path / "b.png", BRICK.T)
    put(tmp_path / "parts/inner.vrt", mosaic("../b.png"))
    path = str(put(tmp_path / "a.vrt", mosaic("parts/a b.tif", "parts/inner.vrt")))
    for file in tmp_path.rglob("*.*"):
        upload(f"{s3_url}/{file.relative_to(tmp_path)}", file.read_bytes())
    for location in (path, f"{s3_url}/a.vrt"):
        np.testing.assert_array_equal(read(location, KEEP).pixels[0], np.hstack([BRICK, BRICK.T]))
    (tmp_path / "b.png").unlink()
    with pytest.raises(InputError, match=r"b\.png"):
        read(path, KEEP)


def test_no_file_makes_gdal_fetch_or_run_anything(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, rasterio.Env(GDAL_HTTP_TIMEOUT=1):
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        put(tmp_path / "a.tif", BRICK)
        put(
            tmp_path / "service.tif",
            f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>".encode(),
        )
        item = f'<GDALMetadata><Item name="OVERVIEW_FILE" domain="OVERVIEWS">{url}</Item></GDALMetadata>'
        tifffile.imwrite(tmp_path / "pointer.tif", BRICK, extratags=[(42112, "s", 0, item)])
        for content, cause in [
            (mosaic(url), "not a file on its own disk"),
            (mosaic(f"/vsicurl/{url}"), "not a file on its own disk"),
            (mosaic("service.tif"), "is not a TIFF"),
            (mosaic("pointer.tif"), "overviews elsewhere"),
            (mosaic("a.vrt"), "part of itself"),
            (mosaic("a.tif", band='subClass="VRTDerivedRasterBand"'), "computes its pixels"),
            (mosaic("a.tif", band='SUBCLASS="VRTRawRasterBand"'), "SUBCLASS"),
        ]:
            with pytest.raises(InputError, match=cause):
                read(str(put(tmp_path / "a.vrt", content)), KEEP)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("failing", ["a.tif", "a.tif.msk"])
def test_an_outage_inside_gdal_stays_an_outage(tmp_path, monkeypatch, failing):
    noise = np.random.default_rng(0).integers(0, 256, (1, 1800, 1800), np.uint8)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        raster(tmp_path / "a.tif", noise, mask=noise[0] > 127, tiled=True)
    rasterio.shutil.copy(tmp_path / "a.tif", path := str(tmp_path / "a.vrt"), driver="VRT")
    survey(path, KEEP)
    fetch = DiskFile._fetch

    def unreliable(file, spans):
        if file.location.endswith(failing):
            raise BucketError("503")
        return fetch(file, spans)

    monkeypatch.setattr(DiskFile, "_fetch", unreliable)
    with pytest.raises(BucketError):
        read(path, KEEP)


@pytest.mark.slow
def test_threads_read_side_by_side(tmp_path):
    paths = [raster(tmp_path / f"{n}.tif", BRICK[None] + n, compress="lerc") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for n, picture in enumerate(pool.map(lambda path: read(path, KEEP), paths * 20)):
            np.testing.assert_array_equal(picture.pixels[0], BRICK + n % 4)
