"""A prediction as xarray: the answers for each tile, and from those the answers for each image."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from texstore.errors import counted, listing
from texstore.evaluate.novelty.detector import Novelty
from texstore.ingest.attempt import Intake
from texstore.ingest.summary import left_out_note
from texstore.ingest.value_range import stray_notes
from texstore.models.labeller import Labeller, Rooted, Verdicts
from texstore.models.prediction.pieces import Labelled
from texstore.version import __version__
from texstore.views.ground import on_ground

Variables = Mapping[str, xr.Variable]


class Images(NamedTuple):
    """All that were read, whether or not they have tiles, in the order of their `file` and `page`."""

    keys: np.ndarray  # from `image_keys`
    sources: np.ndarray
    labels: np.ndarray  # that their folders give them
    is_rgb: np.ndarray
    positions: np.ndarray  # as a data set's table has them
    projections: np.ndarray


def image_keys(files: Any, pages: Any) -> np.ndarray:
    return np.asarray(np.asarray(files, np.int64) << 32 | np.asarray(pages))


def prediction_of(
    labeller: Labeller, intake: Intake, images: Images, parts: Sequence[Labelled], **attrs: Any
) -> xr.Dataset:
    """That of files or arrays. The tiles of `parts` are in order."""
    places, verdicts, left_out, strays = Labelled.joined(parts) if parts else _nothing(labeller, intake)
    image = np.searchsorted(images.keys, image_keys(places["file"], places["page"]))
    names = [*["region"] * intake.rule.regions, "y", "x", "height", "width"]
    coords = {"source": images.sources[image], **{name: places[name] for name in names}}
    if images.positions.any():
        centres = (places["y"] + places["height"] / 2, places["x"] + places["width"] / 2)
        ground_x, ground_y = on_ground(images.positions[image], *centres)
        coords |= {"ground_x": ground_x, "ground_y": ground_y, "crs": images.projections[image]}
    coords["known_label"] = images.labels[image]
    if (drawn := places.get("outline_label")) is not None:
        coords["known_label"] = np.where(drawn != "", drawn, coords["known_label"])
    notes = [*intake.notes, *[left_out_note(intake.rule, left_out)] * bool(left_out)]
    notes += stray_notes(labeller.imagery, strays)
    if labeller.in_colour and labeller.facts.spectrum.has_luma and not images.is_rgb.all():
        grey = images.sources[~images.is_rgb]
        notes.append(f"The model goes by colour, and these images are grey: {len(grey):,} ({listing(grey)}).")
    attrs |= {"texstore": __version__, "dtype": intake.facts.dtype, "channels": intake.facts.channels}
    variables = {name: _variable("tile", values) for name, values in coords.items()}
    return tabulate(labeller, verdicts, image, images.sources, variables, attrs | {"notes": notes})


def in_given_order(
    prediction: xr.Dataset, names: np.ndarray, mentions: Sequence[tuple[int, ...]]
) -> xr.Dataset:
    """The images and tiles of each source in turn. `mentions` are the sources that gave each named image."""
    given = pd.DataFrame({"name": names, "mention": mentions}).explode("mention").astype({"mention": int})

    def ordered(coordinate: str) -> np.ndarray:
        rows = pd.DataFrame({"name": prediction[coordinate].values}).reset_index(names="row")
        return rows.astype({"name": "str"}).merge(given).sort_values(["mention", "row"])["row"].to_numpy()

    return prediction.isel(image=ordered("image"), tile=ordered("source"))


def _nothing(labeller: Labeller, intake: Intake) -> Labelled:
    places = dict.fromkeys(("file", "page", "y", "x", "height", "width"), np.empty(0, np.int32))
    places |= {"region": np.empty(0, object)} if intake.rule.regions else {}
    rooted = Rooted(np.empty((0, labeller.parts.length)), np.empty(0, bool), np.empty(0, np.float32))
    return Labelled(places, labeller.label(*rooted), 0, 0)


def tabulate(
    labeller: Labeller,
    verdicts: Verdicts,
    image: np.ndarray,
    sources: np.ndarray,
    coords: Variables,
    attrs: Mapping[Any, Any],
) -> xr.Dataset:
    """`image` is each tile's position in `sources`. What could not be judged has no label, and is unknown."""
    (codes, scores, novelty, shares), by_name = verdicts, np.argsort(sources)
    detector, image = labeller.trained.novelty, np.argsort(by_name)[image]
    image_codes, image_scores, image_novelty, tiles = _of_images(verdicts, detector, image, len(sources))
    names, sources = np.array([*labeller.classes, ""], object), sources[by_name]
    of_tiles = {
        "label": names[codes],
        "score": scores[np.arange(len(codes)), codes],
        "scores": scores,
    }
    of_images = {
        "image_label": names[image_codes],
        "image_score": image_scores[np.arange(len(sources)), image_codes],
        "image_scores": image_scores,
        "image_tiles": tiles,
    }
    if detector:
        of_tiles |= {
            "novelty": novelty,
            "unknown": detector.unknown_tiles(novelty) | (codes < 0),
            "counted": shares,
        }
        image_unknown = detector.unknown_images(image_novelty, tiles) | (tiles == 0)
        of_images |= {"image_novelty": image_novelty, "image_unknown": image_unknown}
    variables = {name: _variable("tile", values) for name, values in of_tiles.items()}
    variables |= {name: _variable("image", values) for name, values in of_images.items()}
    notes = [*dict.fromkeys([*labeller.training_notes, *attrs.get("notes", ())])]
    notes += _partial_notes(detector, verdicts) if detector else []
    notes += _unjudged_notes(int((codes < 0).sum()), sources[(tiles == 0) & bool(detector)])
    indexed = _indexed(coords, {"image": sources, "class": np.array(labeller.classes, str)})
    return xr.Dataset(variables, indexed, {**attrs, **labeller.attrs, "notes": notes})


def _indexed(coords: Variables, labels: Mapping[str, np.ndarray]) -> xr.Coordinates:
    """Left to make the indexes itself, xarray takes longer than `lbp` of a frame."""
    indexes = {dim: PandasIndex(pd.Index(own, object), dim, own.dtype) for dim, own in labels.items()}
    return xr.Coordinates(
        {**coords, **{dim: own.create_variables()[dim] for dim, own in indexes.items()}}, indexes
    )


def _variable(dim: str, values: np.ndarray) -> xr.Variable:
    return xr.Variable((dim, "class")[: values.ndim], values, fastpath=True)


def _of_images(
    verdicts: Verdicts, detector: Novelty | None, image: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """From its described tiles, each image's code, mean scores and highest novelty; and their number."""
    codes, scores = np.full(count, -1), np.full((count, verdicts.scores.shape[1]), np.nan, np.float32)
    novelty, described = np.full(count, np.nan, np.float32), np.flatnonzero(verdicts.codes >= 0)
    tiles = np.bincount(image[described], minlength=count)
    if len(described):
        own, judged = described[np.argsort(image[described], kind="stable")], tiles > 0
        starts = (tiles.cumsum() - tiles)[judged]
        scores[judged] = np.add.reduceat(verdicts.scores[own], starts, dtype=float) / tiles[judged, None]
        if detector:
            deciding = detector.allowance.for_images(verdicts.novelty[own], verdicts.counted[own], image[own])
            novelty[judged] = np.maximum.reduceat(deciding, starts)
        # An estimator's answer need not be its highest score, and an image of one tile is that tile.
        codes[judged] = np.where(tiles[judged] == 1, verdicts.codes[own[starts]], scores[judged].argmax(1))
    return codes, scores, novelty, tiles


def _partial_notes(detector: Novelty, verdicts: Verdicts) -> list[str]:
    if not (count := int((detector.allowance.are_partial(verdicts.counted) & (verdicts.codes >= 0)).sum())):
        return []
    note = (
        f"Tiles with fewer pixels counted than training tiles, as at a mask's edge: {count:,}. Their novelty "
        "allows for that, so a defect must be plainer there."
    )
    return [
        note
        + " They make an image unknown only if it has no others." * bool(detector.allowance.deciding_share)
    ]


def _unjudged_notes(tiles: int, sources: np.ndarray) -> list[str]:
    notes = []
    if tiles:
        notes.append(
            f"{counted(tiles, 'new tile')} with NaN features or almost no pixels counted got no label."
        )
    if len(sources):
        notes.append(
            f"Images that have no labelled tile, and so are unknown: {len(sources):,} ({listing(sources)})."
        )
    return notes
