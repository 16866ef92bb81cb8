"""Which of a table's columns names the images, and which holds their labels."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import ne
from typing import NamedTuple

from texstore.errors import InputError, UsageError, listing, suggest
from texstore.inputs.labels.candidates import Images
from texstore.inputs.labels.paths import unmatched_table
from texstore.inputs.spills import Column

IMAGE_FILE = re.compile(r"\.(png|jpe?g|tiff?|bmp|gif|webp|jp2|p[bgp]m|npy|svs|zarr)$", re.IGNORECASE)
_PATH_NAMES = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imageid", "source")
_ROLES = {"label": ("label", "class", "labels", "classname"), "group": ("group",), "split": ("split",)}
_TILE_PLACE = frozenset(["y", "x", "height", "width"])
_NO_HEADING = re.compile(r"(Unnamed: \d+)?")  # pandas reads an empty heading so
_ROW_NUMBERS = re.compile(r"(Unnamed: \d+|index|row)?", re.IGNORECASE)
_PATH_OPTION, _LABEL_OPTION = "`path_column=`", "`label_column=`"


class Sheet(NamedTuple):
    """A table as text, before its columns have a meaning."""

    headings: list[str]
    columns: list[Column]
    has_header: bool = True  # if not, the headings are `column 1` and so on


def column_name(heading: str) -> str:
    """A heading as a coordinate's name: ` Class ` is `label`, and the user's own keep their spelling."""
    return next((role for role, names in _ROLES.items() if _plain(heading) in names), heading.strip())


def has_role(heading: str) -> bool:
    return column_name(heading) in _ROLES


def is_path_heading(heading: str) -> bool:
    return _plain(heading) in _PATH_NAMES


def find_paths(
    sheet: Sheet,
    images: Images,
    title: str,
    notes: list[str],
    path_column: str | None,
    label_column: str | None,
) -> int:
    """The index of the column whose cells name the images. Headings only break ties."""
    if path_column is not None:
        return _index_of(path_column, sheet, title)
    headings, columns, _ = sheet
    label = _index_of(label_column, sheet, title) if label_column else None
    free = [at for at, heading in enumerate(headings) if at != label and not has_role(heading)]
    headed = _first_of(_PATH_NAMES, [heading if at in free else "" for at, heading in enumerate(headings)])
    if free == [headed]:
        return free[0]
    rivals = _rivals(sheet, free, headed, images)
    if not rivals:
        raise unmatched_table(title, columns[headed or 0] if columns else Column(), images)
    path, names = rivals[0], [repr(_shown(sheet)[at]) for at in rivals]
    if any(any(map(ne, _stems(columns[at]), _stems(columns[path]))) for at in rivals[1:]):
        raise InputError(f"In {title}, {listing(names)} could each name the images. Pass {_PATH_OPTION}.")
    if _are_numbers(columns[path]) and _ROW_NUMBERS.fullmatch(headings[path]):
        raise InputError(
            f"In {title}, only {names[0]} fits the images' names, and it may just count the rows. "
            f"If it names them, pass it as {_PATH_OPTION}."
        )
    if path != headed:
        notes.append(f"The images are named by {names[0]} of {title}.")
    return path


def _rivals(sheet: Sheet, free: list[int], headed: int | None, images: Images) -> list[int]:
    """The columns that have a good claim to name the images, the best first."""
    headings, columns, _ = sheet
    counts = {at: images.count_named(columns[at]) for at in free}
    named = {at: sum(count) for at, count in counts.items() if any(count)}
    with_suffix = {at for at in named if counts[at][0]}
    # Any numbers may happen to be the names of files, so they outvote no column of words.
    numbers = {at for at in named if _are_numbers(columns[at])}
    most, most_words = (max((named[at] for at in ats), default=0) for ats in (named, named.keys() - numbers))
    rivals = [at for at in named if 2 * named[at] >= (most if at in numbers else most_words)]
    rivals.sort(key=lambda at: (bool(_ROW_NUMBERS.fullmatch(headings[at])), -sum(map(len, columns[at]))))
    if headed is not None and (headed in rivals or headed in numbers):
        return [headed, *(at for at in rivals if at in with_suffix and headed not in with_suffix)]
    if with_suffix.intersection(rivals):
        return [at for at in rivals if at in with_suffix]
    if rivals and numbers.issuperset(rivals):
        return rivals + [
            at for at in free if at not in rivals and _looks_like_paths(headings[at], columns[at])
        ]
    return rivals


def other_columns(
    sheet: Sheet, path: int, title: str, notes: list[str], label_column: str | None, needs_label: bool
) -> dict[str, Column]:
    """The columns beside the paths, under their coordinates' names. An empty `label_column` means none."""
    headings = ["" if at == path or _NO_HEADING.fullmatch(h) else h for at, h in enumerate(sheet.headings)]
    if is_export(sheet, path):
        headings = ["" if is_of_tiles(heading, headings) else heading for heading in headings]
    kept = [at for at, heading in enumerate(headings) if heading]
    spellings = Counter(sheet.headings[at].casefold() for at in [path, *kept])
    if repeated := [name for name, count in spellings.items() if count > 1]:
        raise InputError(f"In {title}, two columns are named {repeated[0]!r}. Rename or remove one.")
    label = _first_of(_ROLES["label"], headings)
    if label_column is not None:
        label = _index_of(label_column, sheet, title) if label_column else None
        if label == path:
            raise UsageError(f"In {title}, {label_column!r} cannot hold both the paths and the labels.")
    elif label is None and needs_label and len(kept) == 1 and not has_role(headings[kept[0]]):
        label = kept[0]
        notes.append(f"The labels are taken from {headings[label]!r} of {title}, its only other column.")
    elif label is None and needs_label and not sheet.has_header:
        raise InputError(f"{title} has no header row. Add one, or pass {_LABEL_OPTION}, such as 'column 2'.")
    elif label is None and needs_label:
        notes.append(
            f"Labels are not taken from {title}, which has no column named label or class, so images keep "
            f"those that they have or their folders give. {_LABEL_OPTION} picks one of its columns: "
            f"{listing((headings[at] for at in kept), 10)}."
        )
    roles = {_first_of(_ROLES[role], headings): role for role in ("group", "split")}
    names = {at: roles.get(at, headings[at]) for at in kept if at != label or at in roles}
    columns = {"image_label" if name == "label" else name: sheet.columns[at] for at, name in names.items()}
    return columns if label is None else {"label": sheet.columns[label]} | columns


def is_export(sheet: Sheet, path: int) -> bool:
    return sheet.headings[path] == "source" and _TILE_PLACE.issubset(sheet.headings)


def is_of_tiles(heading: str, headings: list[str]) -> bool:
    """Whether a column of an export holds a tile's place or its features, which are no labels."""
    ground = ("ground_x", "ground_y", "ground_crs" if "ground_crs" in headings else "crs")
    is_ground = heading in ground and "ground_x" in headings
    return heading in _TILE_PLACE or is_ground or _is_feature(heading, headings)


def worth_reading(headings: list[str]) -> list[int]:
    """The positions of all columns but an export's features, which may be thousands."""
    has_features = {"source", *_TILE_PLACE}.issubset(headings)
    return [
        at for at, heading in enumerate(headings) if not (has_features and _is_feature(heading, headings))
    ]


def _is_feature(heading: str, headings: list[str]) -> bool:
    return ":" in heading or (heading.endswith("_counted") and any(":" in other for other in headings))


def _shown(sheet: Sheet) -> list[str]:
    return [heading or f"column {at}" for at, heading in enumerate(sheet.headings, 1)]


def _index_of(name: str, sheet: Sheet, title: str) -> int:
    headings = _shown(sheet)
    for fold in (str.strip, str.casefold, _plain):
        fitting = [at for at, heading in enumerate(headings) if fold(heading) == fold(str(name))]
        if len(fitting) == 1:
            return fitting[0]
    raise UsageError(f"{title} has no column {name!r}, or several. {suggest(str(name), headings)}")


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def _first_of(names: tuple[str, ...], headings: list[str]) -> int | None:
    plain = [_plain(heading) for heading in headings]
    return next((plain.index(name) for name in names if name in plain), None)


def _are_numbers(cells: Column) -> bool:
    return any(cells) and all(map(str.isdigit, filter(None, cells)))


def _looks_like_paths(heading: str, cells: Column) -> bool:
    return (is_path_heading(heading) and heading != "source") or any(map(IMAGE_FILE.search, cells))


def _stems(cells: Column) -> Iterator[str]:
    return (IMAGE_FILE.sub("", cell.replace("\\", "/").rpartition("/")[2]) for cell in cells)
