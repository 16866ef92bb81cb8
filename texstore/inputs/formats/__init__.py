"""One module for each family of formats. A file's first bytes choose among them, never its name."""

from collections.abc import Sequence
from functools import partial

from texstore.errors import InputError
from texstore.inputs.files import File
from texstore.inputs.formats import netcdf, rasters, slides, world_files
from texstore.inputs.formats.gdal import TIFF_SIGNATURES
from texstore.inputs.formats.jpeg import jpeg_image
from texstore.inputs.formats.png import is_direct_png, png_image
from texstore.inputs.formats.raw import netpbm_image, npy_image
from texstore.inputs.formats.snapshots import snapshot_image
from texstore.inputs.images import Stored

# In a folder, files with these suffixes are taken for images.
SUFFIXES = frozenset(
    {"png", "jpg", "jpeg", "jpe", "jfif", "tif", "tiff", "tf8", "btf", "qptiff", "bmp", "gif", "webp", "avif"}
    | {"pbm", "pgm", "ppm", "pnm", "pfm", "ras", "sun", "npy", *rasters.SUFFIXES, *slides.SUFFIXES}
)
# Files with these suffixes are made of others, which `parts_of` names.
SUFFIXES_WITH_PARTS = frozenset({*rasters.SUFFIXES_WITH_PARTS, *slides.SUFFIXES_WITH_PARTS})
# A file named as an image with one of these added changes that image's pixels or mask.
SIDE_ENDINGS = (".aux.xml", ".msk", ".MSK")

# GDAL's names for the formats that we decode and whose side files it reads.
_SNAPSHOT_DRIVERS = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG", b"GIF8": "GIF", b"BM": "BMP"}


def parts_of(file: File) -> list[str]:
    """The locations of the other files that this one is made of."""
    is_raster = file.location.rpartition(".")[2].lower() in rasters.SUFFIXES_WITH_PARTS
    return rasters.raster_parts(file) if is_raster else slides.slide_parts(file)


def images_in(file: File) -> Sequence[Stored]:
    if not file.size:
        raise InputError("the file is empty. Replace it, or leave it out.")
    if (slide := slides.slide_images(file)) is not None:  # one that only its tags tell is found as a TIFF
        return slide
    if file.head.startswith(TIFF_SIGNATURES):
        from texstore.inputs.formats.tiff import tiff_images

        return tiff_images(file)
    if file.head.startswith(b"\xff\xd8\xff"):
        image = jpeg_image(file)
    elif is_direct_png(file.head):
        image = png_image(file)
    elif file.head.startswith(netcdf.SIGNATURES):
        return netcdf.netcdf_images(file)
    elif (found := rasters.raster_images(file)) is not None:
        return found
    elif file.head.startswith(b"\x93NUMPY"):
        image = npy_image(file)
    elif file.head.startswith((b"P2", b"P3", b"P5", b"P6")):
        image = netpbm_image(file)
    else:
        image = snapshot_image(file)
    if not file.companions:
        return [image]
    if world_files.deciding_pixels(file) and (driver := _snapshot_driver(file)):
        return [rasters.placed_snapshot(image, file, driver)]
    image.position = partial(world_files.stated_position, file)
    return [image]


def _snapshot_driver(file: File) -> str | None:
    return next((name for start, name in _SNAPSHOT_DRIVERS.items() if file.head.startswith(start)), None)
