"""One module for each family of formats. A file's first bytes choose among them, never its name."""

from collections.abc import Sequence

from ...errors import InputError
from ..files import File
from ..stored import Stored
from .jpeg import jpeg_image
from .png import is_direct_png, png_image
from .raw import netpbm_image, npy_image
from .snapshots import snapshot_image

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def images_in(file: File) -> Sequence[Stored]:
    if not file.size:
        raise InputError("the file is empty. Replace it, or leave it out.")
    if file.head.startswith(b"\xff\xd8\xff"):
        return [jpeg_image(file)]
    if is_direct_png(file.head):
        return [png_image(file)]
    if file.head.startswith(TIFF_SIGNATURES):
        from .tiff import tiff_images

        return tiff_images(file)
    if file.head.startswith(b"\x93NUMPY"):
        return [npy_image(file)]
    if file.head.startswith((b"P2", b"P3", b"P5", b"P6")):
        return [netpbm_image(file)]
    return [snapshot_image(file)]
