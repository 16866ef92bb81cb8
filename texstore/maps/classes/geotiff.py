"""A map of classes as a compressed GeoTIFF.

Each layer is a page, since the bands of a page share one type, and a colour table needs whole numbers. A
compressed tile has no place until those before it are known, so workers compress and the client writes.
"""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO
from xml.etree import ElementTree

import numpy as np
import tifffile

from texstore.cluster import worker_count
from texstore.errors import UsageError
from texstore.export import drafts
from texstore.export.drafts import Target
from texstore.maps import delivery
from texstore.maps.classes.layers import BLOCK, LAYERS, ClassMap, code_counts
from texstore.maps.delivery import MARK, NAMES_ENDING, Blocks
from texstore.maps.tiff_output import gdal_tags

_MOST_CLASSES = 65534


def write_geotiff(made: ClassMap, target: Target) -> np.ndarray:
    """Gives the number of cells with each code."""
    if len(made.classes) > _MOST_CLASSES:
        raise UsageError(f"A GeoTIFF's colour table holds at most {_MOST_CLASSES:,} classes. Write a .zarr.")
    tags = [_tags(made, layer) for layer in LAYERS]  # first, since they may refuse the projection
    counts, sizes = np.zeros(len(made.names) + 1, np.int64), []
    task = partial(_compressed, made.types, len(counts))
    with _replacing(target) as draft, ExitStack() as stack:
        spools = [stack.enter_context(TemporaryFile(dir=draft.parent)) for _ in LAYERS]
        for tiles, own in delivery.in_turn(task, [made.cells], (BLOCK, BLOCK), 256 + 8 * worker_count()):
            sizes.append([spool.write(tile) for spool, tile in zip(spools, tiles, strict=True)])
            counts += own
        with tifffile.TiffWriter(draft, bigtiff=np.sum(sizes) > 2**31, byteorder="<") as tiff:
            for spool, lengths, dtype, own_tags in zip(
                spools, np.transpose(sizes), made.types, tags, strict=True
            ):
                tiff.write(
                    _replayed(spool, lengths),
                    shape=made.cells.shape[:2],
                    dtype=dtype,
                    tile=(BLOCK, BLOCK),
                    compression="zlib",
                    photometric="palette" if dtype.kind == "u" else "minisblack",
                    colormap=_colour_table(made, dtype) if dtype.kind == "u" else None,
                    software=MARK,
                    metadata=None,
                    extratags=own_tags,
                )
    with drafts.writing(drafts.beside(target, NAMES_ENDING)) as file:
        file.write(_legend(made))
    return counts


@contextmanager
def _replacing(target: Target) -> Iterator[Path]:
    """As `drafts.replacing`, for a file that is not written from start to end, on disk or on S3."""
    if isinstance(target, Path):
        with drafts.replacing(target) as draft:
            yield draft
            delivery.remove_side_files(target)
        return
    with TemporaryDirectory() as folder, drafts.writing(target) as upload:
        yield (draft := Path(folder, "map.tif"))
        with draft.open("rb") as file:
            shutil.copyfileobj(file, upload)
        delivery.remove_side_files(target)


def _compressed(
    types: tuple[np.dtype, ...], codes: int, blocks: Blocks, corner: tuple[int, int]
) -> tuple[list[bytes], np.ndarray]:
    """A block's tile of each layer, and its counts."""
    layers = np.moveaxis(blocks[0], -1, 0)
    whole = np.pad(layers, [(0, 0), *((0, BLOCK - side) for side in layers.shape[1:])])
    tiles = [layer.astype(own.newbyteorder("<")).tobytes() for layer, own in zip(whole, types, strict=True)]
    return [*map(zlib.compress, tiles)], code_counts(codes, [layers[0]])


def _replayed(spool: IO[bytes], lengths: np.ndarray) -> Iterator[bytes]:
    spool.seek(0)
    yield from map(spool.read, lengths.tolist())


def _colour_table(made: ClassMap, dtype: np.dtype) -> np.ndarray:
    table = np.zeros((3, 1 << 8 * dtype.itemsize), np.uint16)
    table[:, : len(made.colours)] = made.colours.T.astype(np.uint16) * 257
    return table


def _tags(made: ClassMap, layer: str) -> list[tuple]:
    names = {"class": made.names, "nearest": made.classes}.get(layer, ())
    settings = (*made.about, "window", "stride", "to_pixels")
    return gdal_tags(made.attrs, settings, [layer], "0" if names else "nan", names)


def _legend(made: ClassMap) -> bytes:
    """The side file from which alone GDAL, and so QGIS, take a GeoTIFF's names of classes.

    Its colour table has no unused entries, each of which would be a row of QGIS's legend.
    """
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    names, table = (ElementTree.SubElement(band, tag) for tag in ("CategoryNames", "ColorTable"))
    for code, (name, colour) in enumerate(zip(("", *made.names), made.colours.tolist(), strict=True)):
        ElementTree.SubElement(names, "Category").text = name
        shares = (*colour, 255 if code else 0)
        ElementTree.SubElement(table, "Entry", {f"c{at}": str(share) for at, share in enumerate(shares, 1)})
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8"))
