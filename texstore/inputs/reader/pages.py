"""What a file's headers say of its pages, as they will be read."""

from collections.abc import Sequence

import numpy as np

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import printable
from texstore.inputs.images import Page, Position, Stored, require_aligned, upright
from texstore.inputs.metadata.channel_names import named_bands
from texstore.inputs.pixels.conversion import Reading, delivered
from texstore.inputs.pixels.resampling import Resampling, resized_position
from texstore.inputs.reader.band_stacks import as_bands, stacked_pages, with_mask
from texstore.inputs.reader.companions import Banded
from texstore.inputs.reader.opened import Openable, Opened

# `str(dtype)` takes longer than decoding a small JPEG does.
_TYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "bBhHiIlLqQfd"}


def read_pages(location: Openable | Banded, reading: Reading, mask: str | None = None) -> tuple[Page, ...]:
    """The pages of `survey`, without reading the whole file to hash it."""
    if isinstance(location, Banded):
        bands = with_mask(location, mask)
        return stacked_pages(location, [read_pages(file, as_bands(reading), own) for file, own in bands])
    with Opened(location) as opened:
        pages = pages_of(images := opened.images(), reading)
        if mask is None:
            return pages
        with Opened(mask) as marks:
            return with_mask_blocks(pages, images[0], marks.images(), opened.location)


def pages_of(images: Sequence[Stored], reading: Reading) -> tuple[Page, ...]:
    if not (pages := tuple(_page(image, reading) for image in images)):
        raise InputError("it holds no image.")
    return pages


def with_mask_blocks(
    pages: Sequence[Page], first: Stored, masks: Sequence[Stored], location: str
) -> tuple[Page, ...]:
    """The pages, with blocks that suit their masks too."""
    if len(masks) not in (1, len(pages)):
        image = printable(location)
        raise InputError(f"this mask has {len(masks)} pages, and its image {image} has {len(pages)}.")
    blocks = [block_of(mask_page(masks, at, page.full_size, location)) for at, page in enumerate(pages)]
    require_aligned(first, masks[0])
    return tuple(
        page._replace(block=_joint_block(page, block)) for page, block in zip(pages, blocks, strict=True)
    )


def _joint_block(page: Page, block: tuple[int, int]) -> tuple[int, int]:
    """Of a page and its mask, whose `block` is in pixels of the full size."""
    rows, columns = (
        max(own, -(-other * side // full))
        for own, other, side, full in zip(page.block, block, page[:2], page.full_size, strict=True)
    )
    return rows, columns


def _page(image: Stored, reading: Reading) -> Page:
    spectrum, dtype = delivered(image, reading)
    size, kind = size_of(image), (spectrum.bands, _TYPE_NAMES[dtype])
    # A position is that of the stored pixels, not of the upright ones.
    position = image.position() if image.orientation == 1 else Position()
    names = [name for sample, name in enumerate(image.names) if sample != image.alpha]
    bands, block, spacing = named_bands(names, spectrum.bands), block_of(image), image.spacing
    if reading.mpp is None:
        spacing = spacing and upright(image, spacing)
        return Page(*size, *kind, block, spectrum.has_luma, position, spacing, size, bands)
    resampling, spacing = Resampling.of(image, reading.mpp), (reading.mpp, reading.mpp)
    position = resized_position(position, size, resampling.size)
    return Page(*resampling.size, *kind, resampling.block, spectrum.has_luma, position, spacing, size, bands)


def size_of(image: Stored, reading: Reading | None = None) -> tuple[int, int]:
    """As it is read, or else in full."""
    if reading and reading.mpp:
        return Resampling.of(image, reading.mpp).size
    return upright(image, (image.height, image.width))


def block_of(image: Stored) -> tuple[int, int]:
    """The smallest crop that decodes alone, once the image is known to be within the limits."""
    rows, columns = image.block or (image.height, image.width)
    limits.check_image(image.height, image.width)
    limits.check_at_once(rows, columns, image.samples * image.dtype.itemsize, "Save it as a tiled TIFF.")
    return upright(image, (min(rows, image.height), min(columns, image.width)))


def mask_page(masks: Sequence[Stored], page: int, size: tuple[int, int], location: str) -> Stored:
    marks = masks[page if len(masks) > 1 else 0]
    if size_of(marks) != size:
        height, width = size_of(marks)
        raise InputError(
            f"this mask is {height} × {width} pixels, and its image {printable(location)} is "
            f"{size[0]} × {size[1]}. Give each image a mask of its own size."
        )
    return marks
