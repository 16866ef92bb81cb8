"""`texstore map`: a map computed straight into a file, which appears only once it is complete."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xarray as xr

from texstore.cluster import check_images
from texstore.descriptors import Descriptor
from texstore.descriptors.ranges import ValueRange
from texstore.export import drafts
from texstore.export.drafts import Target
from texstore.inputs.files.folders import resolved
from texstore.maps import delivery
from texstore.maps.cells import texture_map
from texstore.maps.geo import is_placed

if TYPE_CHECKING:
    from texstore.maps.tiff_output import TiffOutput

_UPLOAD_BYTES = 256 << 20


def write_map(
    image_path: Any,
    spec: str | Descriptor,
    output: str | os.PathLike,
    window: int,
    stride: int = 1,
    *,
    mask: Any = None,
    value_range: ValueRange | None = None,
    channel_axis: int | str | None = None,
    normalize: bool = True,
    nodata: float | None = None,
    channels: Literal["colour", "grey", "keep"] | None = None,
    page: int | None = None,
    bands: str | None = None,
) -> dict[str, Any]:
    """Compute a scene's `tx.texture_map` straight into a file, which appears only once it is complete.

    Args:
        image_path: The scene: the path of an image, or an image as `tx.describe` takes it.
        spec: A spec such as "glcm" or "lbp(mapping=riu2)", or a descriptor of your own.
        output: A .zarr or .tif, on disk or as an s3:// URL. It replaces an earlier map, and nothing else.
        window: The side of a window, in pixels.
        stride: The step between windows.
        mask: Non-zero where pixels are valid: an array, or for an image file also a mask file.
        value_range: The grey scale (low, high), which some descriptors need unless the pixels are 8-bit.
            Or a pair for each band.
        channel_axis: The axis of an array that holds its colours or bands.
        normalize: Whether histograms are divided by the number of counted pixels.
        nodata: A value that is invalid, beside NaN and the scene's own nodata or fill value.
        channels: "colour" reads RGB as a data set does, "grey" as its luma alone, and "keep" as bands. By
            default a file or a Pillow image is read in colour, and an array as in `tx.describe`.
        page: Which image to map, if the file or the array holds several.
        bands: A regular expression in which the paths of the scene's bands differ, as in `Store.ingest`.
            The scene is then any one of those files, or a folder of them.

    Returns:
        A summary: the `output`, `descriptor`, `window` and `stride`; the map's `height`, `width` and number
        of `features`; how many windows were `empty`; and whether the map is `georeferenced`.

    Example:
        >>> from texstore.maps import write_map
        >>> write_map("textures/brick/00.png", "glcm", "map.zarr", window=32, stride=32)["height"]
        3
    """
    files = [os.fspath(each) for each in (image_path, mask) if isinstance(each, str | os.PathLike)]
    target = delivery.checked_output(output, (".zarr", ".tif", ".tiff"), files)
    cells = texture_map(
        image_path,
        spec,
        window,
        stride,
        mask=mask,
        value_range=value_range,
        channel_axis=channel_axis,
        normalize=normalize,
        nodata=nodata,
        channels=channels,
        page=page,
        bands=bands,
    )
    check_images(map(resolved, files))
    empty = _write(target, cells)
    return {
        "output": os.fspath(output),
        "descriptor": cells.attrs["spec"],
        **{name: cells.attrs[name] for name in ("window", "stride")},
        **dict(zip(("height", "width", "features"), cells.shape, strict=True)),
        "empty": empty,
        "georeferenced": is_placed(cells.attrs),
    }


def _write(target: Target, cells: xr.DataArray) -> int:
    """Gives the number of windows with nothing to count."""
    arrays = cells.data, cells["counted"].data
    if drafts.suffix_of(target) == ".zarr":
        from texstore.maps.zarr_output import ZarrOutput  # each output needs only its own library

        named = cells.assign_coords(feature=cells["feature"].astype(object)).to_dataset(name="features")
        with drafts.replacing_group(target) as group:
            output = ZarrOutput(group, named, ("features", "counted"))
            return int(delivery.fill(output, arrays, _empty_windows))
    from texstore.maps.tiff_output import TiffOutput

    if isinstance(target, Path):
        with drafts.replacing(target) as draft:
            empty = delivery.fill(TiffOutput(draft, cells), arrays, _empty_windows)
            delivery.remove_side_files(target)
        return int(empty)
    with TemporaryDirectory() as folder:
        return _upload(TiffOutput(Path(folder, "header.tif"), cells), arrays, target)


def _upload(output: "TiffOutput", arrays: tuple[Any, Any], url: str) -> int:
    """An object is written from start to end, so its blocks pass through this process, a few at a time."""
    at_once = max(1, _UPLOAD_BYTES // (4 * arrays[0].shape[2] * output.block[0] * output.block[1]))
    empty = 0
    with drafts.writing(url) as file:
        file.write(output.header())
        for values, counted in delivery.in_turn(_as_they_are, arrays, output.block, at_once):
            file.write(output.tiles(values))
            empty += _empty_windows((values, counted))
        delivery.remove_side_files(url)
    return empty


def _as_they_are(blocks: Sequence[np.ndarray], corner: tuple[int, int]) -> Sequence[np.ndarray]:
    return blocks


def _empty_windows(blocks: Sequence[np.ndarray]) -> int:
    return int(np.count_nonzero(blocks[1] == 0))
