"""Getting a map's blocks into its file: what that file may replace, and who writes each block."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from texstore.cluster import check_workers, compute, steps
from texstore.errors import TexstoreError, UsageError
from texstore.export import drafts
from texstore.export.drafts import Target
from texstore.inputs.files.folders import resolved

MARK = "texstore map"
"""The "software" of every map, by which an earlier one is known."""
NAMES_ENDING = ".aux.xml"
_SIDE_ENDINGS = (NAMES_ENDING, ".ovr")

Result = TypeVar("Result")
Blocks = Sequence[np.ndarray]
"""The same rows and columns of several arrays."""


class Output(Protocol):
    path: Any
    block: tuple[int, int]

    def write(self, row: int, column: int, blocks: Blocks) -> None: ...


def checked_output(output: str | os.PathLike, suffixes: tuple[str, ...], files: Iterable[str]) -> Target:
    """Where to write, unless that holds one of the `files` that are read, or anything but a map."""
    target = drafts.target_of(output, suffixes)
    if any(Path(resolved(file)).is_relative_to(target) for file in files):
        raise UsageError(f"{target} is what the map is made from. Choose another output.")
    if (drafts.is_file(target) or drafts.members(target) is not None) and not _is_map(target):
        raise UsageError(f"{target} exists and is not a texture map. Choose another output, or remove it.")
    return target


def _is_map(target: Target) -> bool:
    if drafts.suffix_of(target) == ".zarr":
        about = drafts.zarr_attributes(target)
        own = {"zarr.json", "features", "counted", "feature", "y", "x", *about.get("variables", ())}
        is_all_ours = (name in own or name.startswith(".") for name in drafts.members(target) or ())
        return about.get("software") == MARK and all(is_all_ours)
    import tifffile
    from PIL.PngImagePlugin import PngImageFile

    with suppress(OSError, ValueError, IndexError, SyntaxError), _opened(target) as file:
        if drafts.suffix_of(target) == ".png":
            return bool(PngImageFile(file).info.get("Software") == MARK)
        with tifffile.TiffFile(file) as tiff:
            return bool(tiff.pages.first.software == MARK)
    return False


def _opened(target: Target) -> Any:
    if isinstance(target, Path):
        return target.open("rb")
    from texstore.inputs.files.buckets import BucketFile

    return BucketFile(target).stream()


def remove_side_files(target: Target) -> None:
    """GDAL would take the names, statistics and overviews of the map that is replaced for the new one's."""
    for ending in _SIDE_ENDINGS if drafts.is_file(target) else ():
        drafts.remove(drafts.beside(target, ending))


def require_shared(path: Target) -> None:
    if isinstance(path, Path) and not path.exists():
        raise TexstoreError(
            f"A worker cannot see {path.parents[1]}. Write the map to a folder that all workers share."
        )


def fill(output: Output, arrays: Sequence[da.Array], tally: Callable[[Blocks], Any]) -> Any:
    """Have the task that computes each block write it too. Gives the sum of the blocks' tallies."""
    check_workers(partial(require_shared, output.path))
    own = [array if array.ndim == 3 else array[..., None] for array in _in_blocks(arrays, output.block)]
    task = partial(_write_block, output, tally, [array.ndim for array in arrays])
    tallies = da.map_blocks(task, *own, chunks=(1, 1, 1), meta=np.empty((0, 0, 0), object), token="write")
    return compute(tallies, title="Mapping")[0].sum()


def _write_block(
    output: Output, tally: Callable[[Blocks], Any], ranks: list[int], *blocks: Any, block_id: Any = None
) -> np.ndarray:
    own = [block.reshape(block.shape[:rank]) for block, rank in zip(blocks, ranks, strict=True)]
    output.write(block_id[0], block_id[1], own)
    boxed = np.empty((1, 1, 1), object)
    boxed[0, 0, 0] = tally(own)
    return boxed


def in_turn(
    task: Callable[[Blocks, tuple[int, int]], Result],
    arrays: Sequence[da.Array],
    block: tuple[int, int],
    at_once: int,
    title: str = "Mapping",
) -> Iterator[Result]:
    """What a task makes of each block and its top left corner, row by row, with a few held at once."""
    check_workers(lambda: None)
    arrays = _in_blocks(arrays, block)
    corners = product(*(accumulate(sizes[:-1], initial=0) for sizes in arrays[0].chunks[:2]))
    same = zip(*(array.to_delayed(optimize_graph=False).ravel() for array in arrays), strict=True)
    jobs, run = list(zip(same, corners, strict=True)), dask.delayed(task, name=f"block-{uuid4().hex}")
    starts = range(0, len(jobs), at_once)
    for start in steps(starts, title="Writing the map") if len(starts) > 1 else starts:
        yield from compute(*(run(*job) for job in jobs[start : start + at_once]), title=title)


def _in_blocks(arrays: Sequence[da.Array], block: tuple[int, int]) -> list[da.Array]:
    return [array.rechunk((*block, -1)[: array.ndim], method="tasks") for array in arrays]
