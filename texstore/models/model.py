"""`Model`: a trained classifier with all that it needs to label new images."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import xarray as xr

from texstore.descriptors import StandIn
from texstore.descriptors.ranges import as_lists
from texstore.errors import UsageError, checking_keywords, counted, listing
from texstore.ingest import Options, flat
from texstore.models.labeller import Labeller
from texstore.models.prediction import predict
from texstore.models.saving import contents
from texstore.models.saving.parts import StatedPart
from texstore.storage.documents import Json
from texstore.storage.resolutions import in_words


class Model:
    """Labels images as a data set's were labelled. Get one from `Dataset.train` or `tx.load_model`.

    It needs no store, and never changes.

    Attributes:
        classes: The labels that it gives, in the order of its scores.
        spec: Its descriptor.
        notes: What the training left out, and what to beware of.

    Example:
        >>> cloth.train("lbp")
        <texstore.Model svm on lbp: 3 classes (brick, grass, gravel) of whole images, uint8 grey,
        from 36 tiles of cloth, version 1>
    """

    def __init__(self, labeller: Labeller, loaded: Sequence[StatedPart] = ()) -> None:
        self._labeller, self._loaded, self.notes = labeller, loaded, tuple(labeller.attrs["notes"])
        self.classes, self.spec = labeller.classes, labeller.spec

    @checking_keywords()
    def predict(
        self,
        *sources: Any,
        masks: Any = None,
        regions: Any = None,
        annotations: Any = None,
        label_column: str | None = None,
        cover: float | None = None,
        bands: str | None = None,
        channel_axis: int | None = None,
        tile: int | None = None,
        stride: int | None = None,
        min_valid: float | None = None,
        tissue: bool | None = None,
        skip_bad: bool = False,
    ) -> xr.Dataset:
        """Label tiles and images. Files and arrays are read and cut as the training images were.

        Args:
            *sources: Folders, files and globs, on disk or on S3; or arrays, each an image or a stack; or a
                list of either; or a data set or a selection, whose cached features are used.
            masks, regions, annotations, label_column, cover, channel_axis: As in `Store.ingest`. A model of
                objects needs `regions`. With `annotations`, only the tiles within them are labelled.
            bands, stride, min_valid, tissue: As in `Store.ingest`, in place of the training data set's.
            tile: For a model of whole images: cut larger ones into tiles of that size.
            skip_bad: Label the rest when some files cannot be read, or are of another kind.
                `attrs["skipped"]` lists them.

        Returns:
            Each tile's `label`, its `score`, every class's `scores`, its `novelty` and whether it is
            `unknown`; and the same for each image, as `image_label` and so on. The label is the best of the
            known classes, and means nothing where `unknown` is true. What cannot be described has the label
            "" and NaN, and is unknown. Several sources come back in the order given. `attrs["notes"]` says
            what was left out.

        Example:
            >>> model = cloth.train("lbp")
            >>> model.predict("textures/grass/00.png")["label"].values.tolist()
            ['grass']
            >>> model.predict(np.zeros((96, 96), np.uint8))["unknown"].values.tolist()
            [True]
        """
        return predict(self._labeller, flat(sources), Options(**Options.among(locals())))

    def write_map(
        self,
        scene: Any,
        output: str | os.PathLike[str],
        *,
        stride: int | None = None,
        mask: Any = None,
        channel_axis: int | None = None,
        page: int | None = None,
        bands: str | None = None,
        tile: int | None = None,
        min_valid: float | None = None,
        tissue: bool | None = None,
        colours: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Write the class, score and novelty of each window of a scene or slide of any size.

        A window is a tile of the model's, and gets the answer that `predict` gives that tile.

        Args:
            scene: The path or s3:// URL of an image, or an array. Of bands in separate files, name any one.
            output: A .tif or .zarr, or a .png to look at, on disk or on S3. It appears only once it is
                complete, and replaces an earlier map and nothing else.
            stride: The step between windows. By default it is that of the training tiles.
            mask: Non-zero where pixels are valid: an array, or for an image file also a mask file.
            channel_axis: The axis of an array that holds its colours or bands.
            page: Which image to map, if the file or the array holds several.
            bands, tile, min_valid, tissue: As in `predict`. A model of whole images needs `tile`.
            colours: For any classes that should not have the usual ones, such as {"water": "#2b6cb0"}.

        Returns:
            A summary: the `output`, `window` and `stride`; the map's `height` and `width`; the number of
            cells in each of the `classes`, and of those that are `unknown` or `empty`; whether the map is
            `georeferenced`; and `notes` on what could not be checked.

        Example:
            >>> tiles = store.ingest("tiles", "textures/", tile=48)
            >>> tiles.train("lbp").write_map(skimage.data.brick(), "classes.tif", stride=32)["height"]
            15
        """
        from texstore.models.class_map import write_map

        options = Options(**Options.among(locals()))
        return write_map(self._labeller, scene, output, options, mask, page, colours)

    def evaluate_novelty(self, dataset: Any, *, good: str | Sequence[str] | None = None) -> xr.Dataset:
        """Score how well `novelty` tells good tiles and images from defects, or from classes that are new.

        The images that the model learnt from are left out, and so are their copies and their groups.

        Args:
            dataset: A data set or selection whose labels have both kinds.
            good: The labels that should raise no alarm. By default the model's `classes`.

        Returns:
            On `per`, which is "tile" or "image": the `auroc`, the shares of the good that are unknown
            (`false_alarms`) and of the others (`detected`), and the `good_count`. For each other `label` too:
            `label_auroc`, `label_detected` and `label_count`. `attrs["notes"]` says what was left out.

        Example:
            >>> detector = cloth.where(source="grass/0[0-7].png").train("lbp")
            >>> detector.evaluate_novelty(cloth)["auroc"].sel(per="image").item()
            1.0
        """
        from texstore.evaluate.novelty.detection import Trial

        if not hasattr(dataset, "_index"):
            raise UsageError("evaluate_novelty scores a data set with labels. Ingest the images first.")
        trial = Trial.of(self._labeller.novelty, self.classes, dataset._index, good)
        prediction = self.predict(dataset)
        scores = trial.score(prediction["novelty"].values, prediction["counted"].values)
        old = self._labeller.training_notes
        scores.attrs["notes"] += [note for note in prediction.attrs["notes"] if note not in old]
        return scores

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of data, which appears only once it is complete.

        A model whose estimator is your own is refused. Of a descriptor of your own, the file keeps only
        what tells whether its code is the same.

        Args:
            path: A path or an s3:// URL, by custom ending in `.model`. An earlier model there is replaced.

        Example:
            >>> cloth.train("lbp").save("cloth.model")
            >>> tx.load_model("cloth.model").spec
            'lbp'
        """
        contents.save(self._labeller, path, self._loaded)

    def info(self) -> Json:
        """Sum up the model.

        Returns:
            A dictionary with its `descriptor`, `model`, `classes` and `false_alarms`; the `images` that it
            takes; and where it came from: `trained_on`, `version`, `tiles`, `who`, `when` and `texstore`.

        Example:
            >>> cloth.train("lbp").info()["images"]["dtype"]
            'uint8'
        """
        labeller, facts = self._labeller, self._labeller.facts
        images = {
            "dtype": facts.dtype,
            "channels": facts.channels,
            "is_rgb": facts.is_rgb,
            "band_names": list(facts.band_names),
            "value_range": as_lists(facts.value_range),
            "resolutions": list(facts.resolutions),
            "rule": facts.rule.stated,
        }
        return deepcopy(
            labeller.attrs | {"classes": list(self.classes), "images": images} | labeller.provenance
        )

    @property
    def _lacking(self) -> list[str]:
        """The specs of the parts that it has no code for."""
        return [each.spec for each in self._labeller.descriptors if isinstance(each, StandIn)]

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name.startswith("_")]

    def __repr__(self) -> str:
        about, facts = self._labeller.attrs | self._labeller.provenance, self._labeller.facts
        rule = facts.rule
        tiles = "regions" if rule.regions else f"{rule.tile} px tiles" if rule.tile else "whole images"
        bands = counted(facts.channels, "band") if facts.channels > 1 else "RGB" if facts.is_rgb else "grey"
        scale = f" at {in_words(facts.resolutions)}" if facts.resolutions else ""
        where = f", where {about['trained_where']}" if "trained_where" in about else ""
        limit = (
            f"; only for data sets that have the features {listing(self._lacking)}" if self._lacking else ""
        )
        return (
            f"<texstore.Model {about['model']} on {self.spec}: {counted(len(self.classes), 'class')} "
            f"({listing(self.classes)}) of {tiles}, {facts.dtype} {bands}{scale}, from "
            f"{counted(about['tiles'], 'tile')} of {about['trained_on']}, version {about['version']}"
            f"{where}{limit}>"
        )


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` or `texstore train` wrote. The file holds no code, and runs none.

    Import the module of any descriptor of your own first. If a descriptor is missing or has changed, the
    model opens, and says what differs when it is given images.

    Args:
        path: A path or an s3:// URL.

    Returns:
        The model, which gives the answers of the one that was saved.

    Example:
        >>> cloth.train("lbp").save("cloth.model")
        >>> tx.load_model("cloth.model").classes
        ('brick', 'grass', 'gravel')
    """
    return Model(*contents.load(path))
