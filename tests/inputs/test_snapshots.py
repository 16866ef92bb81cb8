"""Formats that decode whole, against Pillow's pixels or the pixels that were saved."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.inputs.samples import (
    BRICK,
    COLOUR,
    encoded,
    exif_orientation,
    netpbm,
    pillow_grey,
    png_claiming,
    put,
)
from texstore.errors import InputError
from texstore.inputs import Reading, from_array, read, survey

KEEP = Reading("keep")


@pytest.fixture
def load(tmp_path):
    """Read bytes, and check that the survey promised what came."""

    def load(data, reading=KEEP, window=None):
        location = str(put(tmp_path / "image.png", data))
        picture = read(location, reading)
        (page,) = survey(location, reading).pages
        assert (page.channels, page.height, page.width) == picture.pixels.shape
        assert page.dtype == str(picture.pixels.dtype)
        return read(location, reading, crop=window)

    return load


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")],
        *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")],
        *[("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")],
        *[("JPEG2000", mode, {}) for mode in ("L", "RGB", "RGBA")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("JPEG", "RGB", {"subsampling": 1, "restart_marker_rows": 1}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("TIFF", "RGB", {"compression": "jpeg"}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "L", {"compression": "packbits"}),
        ("GIF", "P", {}),
        ("GIF", "L", {}),
        ("WEBP", "RGB", {}),
        ("AVIF", "RGB", {"speed": 10}),
        ("PPM", "1", {}),
        ("PPM", "RGB", {}),
    ],
)
def test_grey_equals_pillows(load, kind, mode, options):
    data = encoded(Image.fromarray(COLOUR[:75, :101]).convert(mode), kind, **options)
    pixels, valid = load(data, Reading())
    np.testing.assert_array_equal(pixels[0], Image.open(io.BytesIO(data)).convert("RGB").convert("L"))
    assert valid is None


def test_luma_equals_pillows_over_the_colour_cube(load):
    colours = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    colours[0, :2] = [[255] * 3, [0] * 3]
    np.testing.assert_array_equal(load(netpbm(colours, 255), Reading()).pixels[0], pillow_grey(colours))


@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0),
        lambda pixels: netpbm(pixels, 4095),
    ],
)
@pytest.mark.parametrize("pixels", [BRICK, COLOUR], ids=["grey", "colour"])
def test_deep_pixels_are_neither_narrowed_nor_stretched(load, encode, pixels):
    deep = pixels * np.uint16(16) + 3
    np.testing.assert_array_equal(np.moveaxis(load(encode(deep)).pixels, 0, -1).squeeze(), deep)


def test_a_twelve_bit_jpeg_is_not_narrowed(load):
    deep = BRICK * np.uint16(16)
    pixels = load(imagecodecs.jpeg8_encode(deep, level=100, bitspersample=12)).pixels
    np.testing.assert_allclose(pixels[0], deep, atol=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_long_header_is_passed_over(load, kind):
    profile = np.random.default_rng(0).bytes(400_000)
    data = encoded(BRICK[:40], kind, icc_profile=profile, exif=exif_orientation(6))
    assert load(data).pixels.shape == (1, 128, 40)


def test_deep_avif_is_not_narrowed(load):
    deep = COLOUR[:32, :32] * np.uint16(4) + 1
    data = imagecodecs.avif_encode(deep, level=100, bitspersample=10, speed=10)
    np.testing.assert_array_equal(load(data).pixels, np.moveaxis(imagecodecs.avif_decode(data), -1, 0))


def test_text_pgm(load):
    assert load(b"P2 3 1 # size\n1000\n0 500 # more\n1000\n").pixels.tolist() == [[[0, 500, 1000]]]


@pytest.mark.slow
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_every_orientation_is_turned_upright(load, kind, orientation):
    data = encoded(COLOUR[:40, :64], kind, exif=exif_orientation(orientation))
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("L"))
    np.testing.assert_array_equal(load(data, Reading(), np.s_[3:30, 5:22]).pixels[0], shown[3:30, 5:22])


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "L"), ("PNG", "P"), ("PNG", "RGB"), ("GIF", "P"), ("GIF", "L")]
)
def test_a_transparent_colour_is_invalid(load, kind, mode):
    image = Image.fromarray(COLOUR).convert(mode)
    data = encoded(image, kind, transparency=image.getpixel((0, 0)), optimize=False)
    opaque = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., 3] > 0
    assert not opaque.all()
    np.testing.assert_array_equal(load(data).valid, opaque)


def test_nodata_takes_whole_colours_but_any_band(load):
    pixels = np.array([[[0, 0, 0], [255, 0, 0], [9, 9, 9]]], np.uint8)
    assert load(encoded(pixels, "PNG"), Reading(nodata=0)).valid.tolist() == [[False, True, True]]
    assert from_array(pixels.transpose(2, 0, 1), Reading(nodata=0)).valid.tolist() == [[False, False, True]]


def test_arrays_become_native_and_their_gaps_invalid():
    pixels = np.array([[[1, np.nan, np.inf, -3.4028235e38]]], ">f4")
    picture = from_array(pixels, Reading(nodata=-3.4028235e38))
    assert picture.pixels.dtype.isnative
    assert picture.valid.tolist() == [[True, False, False, False]]
    assert from_array(np.eye(2, dtype=bool)[None], Reading()).pixels.tolist() == [[[255, 0], [0, 255]]]
    assert from_array(BRICK[None], Reading(nodata=-9999), np.ones(BRICK.shape)).valid is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "PPM", "TIFF", "JPEG2000", "AVIF"])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.95])
def test_a_truncated_file_is_an_error_that_names_it(load, kind, kept):
    data = encoded(COLOUR[:64, :64], kind)
    with pytest.raises(InputError, match=r"image\.png"):
        load(data[: int(len(data) * kept)])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(5000)], ids=["closed", "zero-filled"])
@pytest.mark.parametrize("options", [{}, {"comment": b"\xff\xd9"}, {"restart_marker_blocks": 3}], ids=str)
def test_half_a_jpeg_is_never_filled_with_grey(load, mode, ending, options):
    data = encoded(Image.fromarray(COLOUR).convert(mode), "JPEG", **options)
    for end in range(len(data) // 2, len(data) // 2 + 60):
        with pytest.raises(InputError, match="cut short"):
            load(data[:end] + ending)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 4}], ids=str)
def test_a_whole_jpeg_may_end_in_grey_or_carry_a_trailer(load, options):
    pixels = BRICK.copy()
    pixels[64:] = 128
    assert (load(encoded(pixels, "JPEG", **options) + b"a phone's video").pixels[0, 64:] == 128).all()


@pytest.mark.parametrize(
    "data",
    [
        png_claiming(100_000, 100_000),
        b"P5 900000 900000 255 ",
        b"GIF89a\xff\xff\xff\xff" + encoded(BRICK, "GIF")[10:],
    ],
    ids=["png", "pgm", "gif"],
)
def test_a_huge_claim_is_refused_from_the_header(tmp_path, data):
    with pytest.raises(InputError, match=r"big\.png.*(limit|cut short|holds fewer)"):
        survey(str(put(tmp_path / "big.png", data)), KEEP)


def test_pillows_own_limit_does_not_apply(tmp_path):
    assert (
        survey(str(put(tmp_path / "a.png", png_claiming(20_000, 20_000, padding=1 << 20))), KEEP)
        .pages[0]
        .width
        == 20_000
    )


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"<html>Not found</html>", "not an image")])
def test_what_is_no_image_is_named(load, data, cause):
    with pytest.raises(InputError, match=rf"image\.png.*{cause}"):
        load(data)


@pytest.mark.parametrize("order", "CF")
def test_npy_windows(tmp_path, order):
    np.save(tmp_path / "a.npy", np.asarray(BRICK[:90], ">i2", order=order))
    pixels = read(str(tmp_path / "a.npy"), KEEP, crop=np.s_[5:80, 7:120]).pixels
    np.testing.assert_array_equal(pixels[0], BRICK[5:80, 7:120].astype("i2"), strict=True)


@pytest.mark.parametrize(("array", "cause"), [(COLOUR, "axes"), (np.full((2, 2), None), "type object")])
def test_npy_that_is_no_plain_image_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        survey(str(tmp_path / "a.npy"), KEEP)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_progressive_jpeg_without_its_last_scans_is_refused(load, mode):
    data = encoded(Image.fromarray(COLOUR).convert(mode), "JPEG", progressive=True)
    assert load(data).pixels.shape[1:] == (128, 128)
    last_scan = data.rindex(b"\xff\xda")
    for end in [*range(len(data) // 5, last_scan, 397), last_scan]:
        with pytest.raises(InputError, match="cut short"):
            load(data[:end] + b"\xff\xd9")


def bmp(words, fields, kind=3, top_down=False):
    height, width = words.shape
    rows = b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in (words if top_down else words[::-1]))
    header = struct.pack(
        "<IiiHHI20x4I", 56, width, -height if top_down else height, 1, 8 * words.itemsize, kind, *fields
    )
    return b"BM" + struct.pack("<I4xI", 70 + len(rows), 70) + header + rows


@pytest.mark.parametrize("top_down", [False, True])
def test_bmp_with_unusual_bit_fields(load, top_down):
    red, green, blue = colours = np.moveaxis(COLOUR[:20, :33], -1, 0).astype("<u4")
    words = red >> 4 << 8 | green >> 4 << 4 | blue >> 4 | (red > 99).astype("<u4") << 15
    pixels, valid = load(bmp(words.astype("<u2"), (0xF00, 0xF0, 0xF, 0x8000), top_down=top_down))
    np.testing.assert_array_equal(pixels, (colours >> 4) * 17)
    np.testing.assert_array_equal(valid, red > 99)
    deep = bmp(red << 22 | green << 12 | blue << 2, (0x3FF << 20, 0x3FF << 10, 0x3FF, 0), top_down=top_down)
    np.testing.assert_array_equal(load(deep).pixels, colours * 4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (imagecodecs.jpegxl_encode(BRICK[:8, :8].copy()), "does not read JPEG XL"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "does not read HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic", "does not read HEIC"),
        (bytes(128) + b"DICM", "does not read DICOM"),
        (b"8BPS\0\1", "does not read Photoshop"),
        (encoded(BRICK, "TGA"), "format that texstore reads"),
        (bmp(BRICK.astype("<u2"), (0, 0, 0, 0), kind=4), "kind of BMP"),
        (bmp(BRICK.astype("<u2"), (0b101, 0b10, 0b1000, 0)), "bit fields have gaps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_not_called_damaged(load, data, cause):
    with pytest.raises(InputError, match=cause):
        load(data)
