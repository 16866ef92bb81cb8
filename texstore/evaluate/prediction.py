"""Training on all of a data set, and the table of what is then predicted."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from texstore.errors import UsageError
from texstore.evaluate.batches import FeatureTable
from texstore.evaluate.fits.matrix import Matrix
from texstore.evaluate.fits.novelty import plan_novelty
from texstore.evaluate.fits.stream import Stream
from texstore.evaluate.fits.trained import Trained
from texstore.evaluate.models.catalogue import parse_models, settle_models
from texstore.evaluate.models.estimators import OnlyClass
from texstore.evaluate.novelty.thresholds import require_rate
from texstore.evaluate.protocol import require_seed
from texstore.evaluate.samples import Samples
from texstore.evaluate.screening import select_samples
from texstore.scales import Scaling
from texstore.views import TileIndex
from texstore.views.coordinates import ground_names


def plan_training(
    features: xr.Dataset, index: TileIndex | None, model: Any, seed: int, false_alarms: float | None = None
) -> tuple[Any, Samples, dict[str, Any]]:
    """A delayed `Trained` from all usable tiles, those tiles, and attributes that describe the training.

    With `false_alarms` it has a `novelty`, and so may learn from one class or from tiles without labels.
    """
    models, variable = parse_models(model), _only_variable(features)
    if len(models) > 1:
        raise UsageError("Predicting takes one model. Compare several with evaluate, and name the best.")
    require_seed(seed)
    if false_alarms is not None:
        require_rate(false_alarms)
    samples, notes = select_samples(features, index, one_class_suffices=false_alarms is not None)
    table = FeatureTable.of(variable)
    if len(samples.classes) == 1:
        name, task = "detector", _plan_only_class(table)
        notes.append(
            f"With the one class {samples.classes[0]} to learn, the model is a detector: every tile gets "
            "that label, and what differs is unknown."
        )
    else:
        (chosen,) = settle_models(models, samples.count(), table.parts.length, len(samples.classes))
        fits = Stream(table, samples) if chosen.streamed else Matrix(table, samples, chosen.shares_generator)
        name, task = chosen.name, fits.train(chosen, seed)
    attrs = {
        "descriptor": table.name,
        "model": name,
        "trained_on": features.attrs.get("dataset", ""),
        "seed": int(seed),
        "notes": notes,
    }
    if false_alarms is not None:
        novelty, remarks = plan_novelty(table, samples, index, false_alarms, seed)
        task = dask.delayed(replace)(task, novelty=novelty)
        attrs |= {"false_alarms": float(false_alarms), "notes": notes + remarks}
    return task, samples, attrs


def _plan_only_class(table: FeatureTable) -> Any:
    estimator = OnlyClass().fit(np.empty((1, 0)), np.zeros(1, np.intp))
    return dask.delayed(Trained)(Scaling.neutral(table.parts.length), estimator, 1)


def _only_variable(features: xr.Dataset) -> xr.DataArray:
    if len(features.data_vars) != 1:
        raise UsageError("Predicting takes one descriptor. Join several with +, as in mrelbp+letrist.")
    return next(iter(features.values()))


_ANSWERS = ("label", "score", "unknown", "novelty")  # only a `Model` gives the last two
_OF_TILES = ("height", "width", "known_label")  # in the table of a `Model` only
_COLUMNS = {
    "tile": {name: name for name in ("source", "y", "x", *_ANSWERS)},
    "image": {"source": "image"} | {name: f"image_{name}" for name in (*_ANSWERS, "tiles")},
}


def prediction_table(prediction: xr.Dataset, per: str = "tile") -> pd.DataFrame:
    """Turn a prediction into a table.

    Args:
        prediction: What `Model.predict` or `Dataset.predict` returned.
        per: Whether a row is a "tile" or an "image".

    Returns:
        Each row's `source`, its predicted `label`, that label's `score` and every class's; and from a
        `Model`, its `novelty` and whether it is `unknown`. A tile's row also has these of its image, as
        `image_label` and so on; from a `Model`, its `height`, `width` and `known_label`; and in a
        georeferenced scene `ground_x`, `ground_y` and `crs`. Images keep the prediction's order.

    Example:
        >>> from texstore.evaluate import prediction_table
        >>> prediction_table(cloth.predict(cloth, "lbp"), per="image").loc[0, ["source", "label"]].tolist()
        ['brick/00.png', 'brick']
    """
    if per not in _COLUMNS:
        raise UsageError(f"`per=` must be tile or image, not {per!r}.")
    columns = {column: name for column, name in _COLUMNS[per].items() if name in prediction.variables}
    table = pd.DataFrame({column: prediction[name].values for column, name in columns.items()})
    if per == "tile":
        if "region" in prediction.coords:
            table.insert(1, "region", prediction["region"].values)
        image = _image_rows(prediction.get_index("image"), table)
        of_images = [f"image_{name}" for name in _ANSWERS if name in prediction]
        table = table.assign(
            **{name: prediction[name].values[image] for name in of_images},
            **{name: prediction[name].values for name in ground_names(prediction.coords)},
            **{
                name: prediction[name].values
                for name in _OF_TILES
                if "novelty" in prediction and name in prediction.coords
            },
        )
    scores = pd.DataFrame(
        prediction["scores" if per == "tile" else "image_scores"].values,
        columns=[f"score_{name}" for name in prediction["class"].values],
    )
    table = pd.concat([table, scores], axis=1)
    if per == "image":
        return table
    return table.take(np.lexsort([table["x"], table["y"], image])).reset_index(drop=True)


def _image_rows(images: pd.Index, tiles: pd.DataFrame) -> np.ndarray:
    """For each tile. A file that was given twice has two rows, and each of its tiles comes twice."""
    if images.is_unique:
        return images.get_indexer(pd.Index(tiles["source"]))
    place = [column for column in ("source", "region", "y", "x") if column in tiles]
    rows = pd.MultiIndex.from_arrays([images, images.to_series().groupby(level=0).cumcount()])
    return rows.get_indexer(pd.MultiIndex.from_arrays([tiles["source"], tiles.groupby(place).cumcount()]))
