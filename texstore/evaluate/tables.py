"""Predictions as tables."""

import pandas as pd
import xarray as xr

from texstore.errors import UsageError

_COLUMNS = {
    "tile": {name: name for name in ("source", "y", "x", "label", "score")},
    "image": {"source": "image", "label": "image_label", "score": "image_score", "tiles": "image_tiles"},
}


def prediction_table(prediction: xr.Dataset, per: str = "tile") -> pd.DataFrame:
    """A row for each tile or image: its predicted `label`, that label's `score`, and every class's.

    A tile's row also has the `image_label` and `image_score` of its image.
    """
    if per not in _COLUMNS:
        raise UsageError(f"per must be tile or image, not {per!r}.")
    table = pd.DataFrame({column: prediction[name].values for column, name in _COLUMNS[per].items()})
    if per == "tile":
        image = prediction.get_index("image").get_indexer(table["source"])
        table = table.assign(
            **{name: prediction[name].values[image] for name in ("image_label", "image_score")}
        )
    scores = pd.DataFrame(
        prediction["scores" if per == "tile" else "image_scores"].values,
        columns=[f"score_{name}" for name in prediction["class"].values],
    )
    place = [column for column in ("source", "y", "x") if column in table]
    return pd.concat([table, scores], axis=1).sort_values(place, ignore_index=True)
