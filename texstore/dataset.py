"""`Dataset`: reading tiles, extracting features, scoring, predicting and searching."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, starmap
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from texstore import evaluate, export, models, report, upkeep, views
from texstore.addition import add_features
from texstore.descriptors import Descriptor, Spectrum, Tiles
from texstore.descriptors.defaults import Defaults, defaults_for
from texstore.descriptors.ranges import ValueRange
from texstore.errors import UsageError, checking_keywords, counted
from texstore.extract import Extraction, extract, seeing_colour
from texstore.ingest import Choice, Edit, Summary, drop_images, drop_tiles, label_tiles, relabel, undo
from texstore.storage import results
from texstore.storage.documents import Json
from texstore.storage.features import Recipes
from texstore.storage.log import Version

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from texstore.models import Model

Spec = str | Descriptor


class Dataset:
    """One version of a set of labelled tiles. Get one from `Store.ingest` or `store[name]`.

    It never changes: whatever adds, drops or relabels images returns a new version. `len` counts its tiles.
    A *spec* names a descriptor, as in "lbp", "glcm(levels=32)" or "mrelbp+letrist". It may also name any
    features that the store has for these tiles, without their code; "cnn@3fa2" says which, if names clash.

    Attributes:
        name: Its name in the store.
        version: Its number, from 1.
        value_range: The grey scale of descriptors such as `glcm`; None for 8-bit pixels, which have 0..255.
            It is one (low, high), or such a pair for each band.
        selection: The conditions of `Dataset.where` in words; None for a whole data set.
        ingested: What `Store.ingest` did, if it returned this.
        edited: What `Dataset.relabel` or `Dataset.drop` did to `tiles=`, or `Dataset.undo`, if it returned
            this: how many tiles it `changed`, how many were `missing`, and its `notes`.

    Example:
        >>> store["cloth"]
        <texstore.Dataset cloth, version 1: 36 images, 36 tiles, 3 classes, uint8>
    """

    def __init__(self, version: Version, ingested: Summary | None = None, edited: Edit | None = None) -> None:
        self._version, self._keys = version, views.TileKeys(version)
        self.name, self.version = version.name, version.number
        self.value_range = version.facts.value_range
        self.selection = str(version) if isinstance(version, views.Selection) else None
        self.ingested, self.edited = ingested, edited

    @property
    def identity(self) -> str:
        """A digest. Data sets that share it have the same tiles and labels, in the same order."""
        return views.identity(self._version)

    @property
    def default_specs(self) -> tuple[str, ...]:
        """What is extracted and compared when no descriptor is named.

        That is `mrelbp+letrist+colour`, `mrelbp+letrist`, `lzmhpp`, `ce_tdpm` and `lbp`; or for tiles and
        regions too small for them, `radiomics`, `intensity`, `colour`, `glcm` and `lbp`.
        """
        return self._defaults.specs

    def info(self) -> Json:
        """Sum up the data set.

        Returns:
            A dictionary with its `images`, `tiles`, `classes`, `bytes`, `versions` and cached `descriptors`.

        Example:
            >>> cloth.info()["classes"]
            3
        """
        return upkeep.inventory([self._version])[0]

    def where(self, /, **conditions: Any) -> "Dataset":
        """Select the tiles whose coordinates meet all the conditions. Nothing is copied or written.

        Args:
            **conditions: For `label`, `group`, `split`, `source`, `y`, `x`, `height`, `width` or a column of
                your own: a value, a list of values, or for numbers a `range` or a `slice`, whose end is left
                out. `source` also takes globs, and pages such as "stack.tif#3".

        Returns:
            A selection. It works as a data set does, but cannot be changed. Its positions count from 0.

        Example:
            >>> len(cloth.where(label=["brick", "grass"], source="*/0[0-4].png"))
            10
        """
        return Dataset(views.select(self._version, starmap(views.Condition.of, conditions.items())))

    def selection_of(self, result: xr.Dataset) -> "Dataset":
        """Open the tiles that a result scored, even if the data set has changed since.

        Args:
            result: What `Dataset.evaluate` or `Dataset.result` returned.

        Returns:
            The selection, or the whole version if the result is of that. The result's positions are its own.

        Example:
            >>> scores = cloth.where(label=["brick", "grass"]).evaluate("lbp", folds=3)
            >>> len(cloth.selection_of(scores))
            24
        """
        from texstore.evaluate.kept_results import require_scored

        return Dataset(require_scored(self._version, result))

    def tiles(self, colour: bool = False) -> xr.DataArray:
        """View all the pixels, without reading any yet.

        Args:
            colour: If any image is RGB, give all tiles as RGB, in place of their luma.

        Returns:
            A lazy array of (tile, y, x) or (tile, channel, y, x), padded to the largest tile.

        Example:
            >>> cloth.tiles().shape
            (36, 96, 96)
        """
        return views.tiles_view(self._index, colour)

    def read(self, positions: Sequence[int] | np.ndarray, colour: bool = False) -> list[Tiles]:
        """Read a few tiles now, each at its true size.

        Args:
            positions: Their places in the data set, from 0.
            colour: Give the tiles of RGB images as RGB, in place of their luma.

        Returns:
            For each, its `pixels` as (1, channel, y, x), and its mask `valid`, which may be None.

        Example:
            >>> [tile.pixels.shape for tile in cloth.read([0, 35])]
            [(1, 1, 96, 96), (1, 1, 96, 96)]
        """
        return views.read_tiles(self._index, positions, colour)

    def extract(self, *specs: Spec, dry_run: bool = False) -> Extraction:
        """Compute and cache the features that the store lacks.

        Args:
            *specs: The descriptors. By default `Dataset.default_specs`.
            dry_run: Only count the work.

        Returns:
            A report: the tiles `computed`, already `cached` and still `to_do`, summed over descriptors.

        Example:
            >>> cloth.extract("lbp").computed, cloth.extract("lbp").computed
            (36, 0)
        """
        return extract(self._version, self._recipes(specs or self.default_specs), dry_run)

    def features(self, *specs: Spec) -> xr.Dataset:
        """View the features of every tile, after computing any that the store lacks.

        Args:
            *specs: The descriptors. With none, the result has only the coordinates.

        Returns:
            A lazy variable of (tile, "<spec>_feature") for each spec, with each tile's `label`, `source`,
            `y` and `x` as coordinates.

        Example:
            >>> cloth.features("lbp")["lbp"].shape
            (36, 256)
        """
        return self._features(self._recipes(specs))

    def add_features(
        self, name: str, values: Any, *, feature_names: Sequence[str] | None = None, kind: str | None = None
    ) -> str:
        """Store features that were made elsewhere. Everyone can then use their name as a spec.

        Args:
            name: Letters, digits and underscores.
            values: (tile, feature), in the order of `tiles()`: an array of NumPy, Dask, xarray or torch, a
                data frame, or a .npy or .parquet file. Rows that carry their source, `y` and `x`, as
                an export's do, are matched by these. A row of NaN marks a tile without features.
                They are kept as float32.
            feature_names: By default those that the values carry, or else "feature_0" and so on.
            kind: How models scale them: "embedding", "histogram" or "statistics". By default "embedding",
                or "statistics" for fewer than 32 features.

        Returns:
            A spec that means exactly these values, whatever else is added under the name.

        Example:
            >>> spec = cloth.add_features("rows", cloth.tiles().std("x"))
            >>> store["cloth"].features("rows+lbp")["rows+lbp"].shape
            (36, 352)
        """
        return add_features(self._keys, name, values, feature_names, kind)

    @checking_keywords()
    def evaluate(
        self,
        *specs: Spec,
        model: Any = None,
        folds: int = 10,
        repeats: int = 1,
        seed: int = 0,
        split: str | None = None,
        train: float | None = None,
    ) -> xr.Dataset:
        """Score each descriptor with each model, on the same folds. A writable store keeps the result.

        Args:
            *specs: The descriptors; by default those of `extract`.
            model: "svm", "liblinear", "mlp", "knn", "lda", "nystrom", a scikit-learn classifier, or a list
                of them. By default "svm", or "nystrom" with over 10,000 training tiles or 500 classes.
            folds: How many folds; fewer if a class has fewer groups.
            repeats: How often to draw the split, with the seeds `seed`, `seed + 1`, and so on.
            seed: Settles the split and the models' random choices.
            split: "grouped" keeps the tiles of a file, of a group and of look-alike images together; "image"
                only those of an image or of a group that you gave; "random" none. "given" follows the `split`
                column. By default "given" where there is such a column, and otherwise "grouped". With
                annotations each polygon is a group, which "grouped" keeps together in place of its file.
            train: In place of folds, train on this fraction or number of each class's tiles, and test on
                the rest.

        Returns:
            `accuracy`, `std`, `balanced_accuracy` and `macro_f1` on (descriptor, model), from 0 to 1, with
            `confusion`, each class's `precision` and `recall`, and each tile's `prediction`.
            `attrs["notes"]` says what was left out. `tx.plot` shows it.

        Example:
            >>> scores = cloth.evaluate("lbp", model=["svm", "knn"], folds=3)
            >>> dict(scores["accuracy"].sizes)
            {'descriptor': 1, 'model': 2}
        """
        specs, notes = (specs, ()) if specs else self._defaults
        options: dict[str, Any] = {
            "model": model, "folds": folds, "repeats": repeats, "seed": seed, "split": split, "train": train,
        }  # fmt: skip
        evaluate.check_options(**options)
        recipes = self._recipes(specs)
        scores = evaluate.evaluate(self._training_features(recipes), self._index, **options)
        scores = scores.assign_coords(spec=("descriptor", [*map(views.exact_spec, recipes.values())]))
        scores.attrs["notes"] += [*notes, *views.colour_notes(self._version, seeing_colour(recipes))]
        kept = results.keep(self._version, scores, recipes, self.identity)
        return evaluate.with_places(kept, self._index)

    def results(self) -> list[str]:
        """List the results that anyone has kept for this data set, or for any selection of it.

        Returns:
            Their names, oldest first, for `Dataset.result`.

        Example:
            >>> scores = cloth.evaluate("lbp", folds=3)
            >>> len(cloth.results())
            1
        """
        return results.result_names(self._version.objects, self.name)

    def result_titles(self) -> dict[str, str]:
        """Describe each kept result in a line: its version, descriptors, models, split, maker and time.

        Returns:
            For the name of each, oldest first, its title.

        Example:
            >>> name = cloth.evaluate("lbp", folds=3).attrs["result"]
            >>> cloth.result_titles()[name].split(" · ")[:4]
            ['Version 1', 'lbp', 'svm', '3 grouped folds']
        """
        return evaluate.result_titles(self._version)

    def selections(self) -> dict[str, str]:
        """List the kept results that are of selections.

        Returns:
            For the name of each, oldest first, its selection in words.

        Example:
            >>> scores = cloth.where(label=["brick", "grass"]).evaluate("lbp", folds=3)
            >>> list(cloth.selections().values())
            ['label=brick, grass']
        """
        kept = results.result_attrs(self._version.objects, self.name)
        return {name: attrs["selection"] for name, attrs in kept.items() if "selection" in attrs}

    def result(self, name: str | None = None, tiles: bool = True) -> xr.Dataset:
        """Open a kept result, of any version or selection: its `source`, `y` and `x` name its own tiles.

        Args:
            name: One of `Dataset.results`; by default the newest.
            tiles: False leaves out each tile's prediction, which is quicker for a large data set.

        Returns:
            What `Dataset.evaluate` returned.

        Example:
            >>> scores = cloth.evaluate("lbp", folds=3)
            >>> cloth.result()["accuracy"].equals(scores["accuracy"])
            True
        """
        return evaluate.open_result(self._version, name, tiles)

    @checking_keywords()
    def train(self, spec: Spec, *, model: Any = None, seed: int = 0, false_alarms: float = 0.05) -> "Model":
        """Train a model on every labelled tile. It then needs no store, and can be saved.

        Args:
            spec: The descriptor.
            model, seed: As in `Dataset.evaluate`, with one model.
            false_alarms: The share of new tiles and images of the known classes that may be called unknown.

        Returns:
            The model, which labels files, arrays and data sets.

        Example:
            >>> cloth.train("lbp").classes
            ('brick', 'grass', 'gravel')
        """
        evaluate.require_rate(false_alarms)
        evaluate.check_options(model=model, seed=seed)
        return models.Model(self._train(self._recipes([spec]), model, seed, false_alarms))

    @checking_keywords()
    def train_from(
        self,
        result: xr.Dataset,
        *,
        descriptor: str | None = None,
        model: str | None = None,
        false_alarms: float = 0.05,
    ) -> "Model":
        """Train the model of one row of a result, on every labelled tile of what that result scored.

        The version, the selection, the features and the seed are the result's, whatever has changed since.

        Args:
            result: What `Dataset.evaluate` or `Dataset.result` returned.
            descriptor, model: Which row. Whatever is left open is the best.
            false_alarms: As in `Dataset.train`.

        Returns:
            The model, as `Dataset.train` gives it.

        Example:
            >>> cloth.train_from(cloth.evaluate("lbp", model="knn", folds=3)).info()["model"]
            'knn'
        """
        from texstore.report.scores import choose

        chosen, scored = choose(result, descriptor, model), self.selection_of(result)
        spec, learner = evaluate.scored_pair(scored._version, chosen)
        return scored.train(spec, model=learner, seed=result.attrs["seed"], false_alarms=false_alarms)

    def predict(self, new: "Dataset", spec: Spec, *, model: Any = None, seed: int = 0) -> xr.Dataset:
        """Train on this data set, and label the tiles and images of another.

        Every tile gets one of two or more known classes. The model of `Dataset.train` can also say unknown.

        Args:
            new: The data set to label.
            spec: The descriptor.
            model, seed: As in `Dataset.evaluate`, with one model.

        Returns:
            Each tile's `label`, its `score` and every class's `scores`; and each image's `image_label`,
            `image_score` and `image_scores`. Scores add up to 1, and are not calibrated.

        Example:
            >>> new = store.ingest("new", "textures/grass/00.png")
            >>> cloth.predict(new, "lbp")["label"].values.tolist()
            ['grass']
        """
        if not isinstance(new, Dataset):
            raise UsageError(f"predict labels a data set, such as store[{new!r}].")
        recipes = self._recipes([spec])
        # Before the training is paid for.
        in_colour = any("rgb" in part.definition() for part in recipes[str(spec)])
        evaluate.Imagery.of(self._index).require_dataset(new._index, in_colour)
        return models.Model(self._train(recipes, model, seed)).predict(new)

    def pipeline(self, spec: Spec, *, model: Any = None, seed: int = 0) -> "Pipeline":
        """Train a scikit-learn pipeline from images to labels, which then needs no store.

        Args:
            spec: The descriptor.
            model, seed: As in `Dataset.evaluate`, with one model.

        Returns:
            The fitted pipeline. It reads images as this data set's were read.

        Example:
            >>> cloth.pipeline("lbp").predict([skimage.data.brick()[:96, :96]]).tolist()
            ['brick']
        """
        views.require_code(recipes := self._recipes([spec]), "A pipeline")
        return models.pipeline_of(self._train(recipes, model, seed), spec)

    def similar(
        self,
        image: Any,
        spec: Spec,
        k: int = 10,
        *,
        mask: Any = None,
        channel_axis: int | None = None,
        value_range: ValueRange | None = None,
    ) -> xr.Dataset:
        """Find the tiles that are most like an image.

        Args:
            image: An array, an image file, or the position of a stored tile.
            spec: The descriptor to compare by.
            k: How many tiles.
            mask: Non-zero where the image is valid: an array, or for a file also a file.
            channel_axis: Which axis of an array holds its channels.
            value_range: If given, it must be the data set's own.

        Returns:
            The tiles, nearest first: their `distance`, their position as `index`, and their coordinates.

        Example:
            >>> cloth.similar("textures/grass/03.png", "lbp", k=1)["source"].values.tolist()
            ['grass/03.png']
        """
        from texstore import search

        recipes = self._recipes([spec])
        if not isinstance(image, Integral):
            views.require_code(recipes, "A search by an image, and not by the position of a stored tile,")
        features = self._features(recipes)
        vector, notes = search.query_vector(
            self._index, features, image, spec, mask, channel_axis, value_range
        )
        hits = search.similar(features, vector, k)
        return hits.assign_attrs(notes=[*hits.attrs.get("notes", ()), *notes]) if notes else hits

    def to_dataframe(self, *specs: Spec) -> pd.DataFrame:
        """Load features and labels as one table, after computing any features that the store lacks.

        Args:
            *specs: The descriptors. With none, the table has only the coordinates.

        Returns:
            A row a tile, with the columns of a Parquet export: the coordinates, and "<spec>:<feature>".

        Example:
            >>> cloth.to_dataframe("glcm").groupby("label")["glcm:contrast_d1_0"].mean().idxmin()
            'brick'
        """
        return export.as_dataframe(self.features(*specs))

    def export(self, path: str | os.PathLike[str], *specs: Spec) -> None:
        """Write features and labels to one plain file, a block at a time.

        Args:
            path: A `.zarr`, `.parquet` or `.csv`, on disk or as an s3:// URL.
            *specs: The descriptors.

        Example:
            >>> cloth.export("cloth.csv", "lbp")
            >>> np.loadtxt("cloth.csv", str, delimiter=",", skiprows=1).shape[0]
            36
        """
        export.check_destination(path, specs)
        export.export_features(self.features(*specs), path)

    def relabel(
        self,
        labels: Any = None,
        *,
        label_pattern: str | None = None,
        path_column: str | None = None,
        label_column: str | None = None,
        tiles: Sequence[int] | np.ndarray | None = None,
        whole_images: bool = False,
        author: str | None = None,
    ) -> "Dataset":
        """Change labels in the newest version. No image is read, and no feature is computed again.

        Args:
            labels: A {source: label} mapping, or a table as in `Store.ingest`. With the columns `source`,
                `y` and `x` it has a row a tile, and with `source` and `region` a row a region.
                With `tiles`, it is the one label that they get.
            label_pattern, path_column, label_column: As in `Store.ingest`.
            tiles: Positions in this version or selection, however old. The same tiles are found in the
                newest version, and a warning names those that are gone or have other pixels.
            whole_images: Take every tile of the images that `tiles` lie in.
            author: Whom the version is credited to; by default your account.

        Returns:
            The new version.

        Example:
            >>> cloth.relabel({"brick/00.png": "wall"}).info()["classes"]
            4
            >>> cloth.relabel("moss", tiles=[12, 13], author="Ada").edited.changed
            2
        """
        if choice := self._choice(tiles, whole_images, label_pattern or path_column or label_column):
            version, edit = label_tiles(self._version, choice, labels, author)
            return Dataset(version, edited=edit)
        self._require_whole("relabel", "changes the data set itself")
        return Dataset(
            relabel(
                self._version.objects, self.name, labels, label_pattern, path_column, label_column, author
            )
        )

    def drop(
        self,
        *sources: str,
        tiles: Sequence[int] | np.ndarray | None = None,
        whole_images: bool = False,
        author: str | None = None,
    ) -> "Dataset":
        """Take images or tiles out. Later ingests leave them out too, unless told to restore them.

        Args:
            *sources: The images' names in the data set, or globs.
            tiles, whole_images, author: As in `Dataset.relabel`.

        Returns:
            The new version.

        Example:
            >>> len(cloth.drop("brick/00.png", "grass/*"))
            23
        """
        if choice := self._choice(tiles, whole_images, sources):
            version, edit = drop_tiles(self._version, choice, author)
            return Dataset(version, edited=edit)
        self._require_whole("drop", "changes the data set itself")
        return Dataset(drop_images(self._version.objects, self.name, sources, author))

    def undo(self, author: str | None = None) -> "Dataset":
        """Take back the `relabel` or `drop` that made this version. What others have done since stays.

        Args:
            author: As in `Dataset.relabel`.

        Returns:
            The new version. A warning counts the tiles that have changed again, and are left alone.

        Example:
            >>> len(cloth.drop("grass/*").undo())
            36
        """
        self._require_whole("undo", "changes the data set itself")
        version, edit = undo(self._version, author)
        return Dataset(version, edited=edit)

    def remove_features(self, spec: Spec) -> int:
        """Delete a descriptor's cached features of these tiles, or features that were added to them.

        The cache is shared by segment. A warning names the other data sets that must extract them again.

        Args:
            spec: The descriptor or name. Without a tag, all cached features that share it are deleted.
                Added ones need their tag if the name stands for several.

        Returns:
            The bytes freed.

        Example:
            >>> job = cloth.extract("lbp")
            >>> cloth.remove_features("lbp") > 0
            True
        """
        self._require_whole("remove_features", "deletes files that other tiles share")
        return upkeep.remove_features(self._version, spec)

    def _choice(self, tiles: Any, whole_images: bool, other_ways: object) -> Choice | None:
        if tiles is None:
            if whole_images:
                raise UsageError("`whole_images=True` is for `tiles=`.")
            return None
        if other_ways:
            raise UsageError("`tiles=` says what to change, so give no sources, pattern or columns with it.")
        return Choice(self._index, tiles, whole_images)

    def _require_whole(self, method: str, reason: str) -> None:
        if self.selection:
            raise UsageError(
                f"{method} {reason}, and this is only its selection {self.selection}. "
                f"Call store[{self.name!r}].{method}(...)."
            )

    @property
    def _spectrum(self) -> Spectrum:
        return self._version.facts.spectrum

    @property
    def _index(self) -> views.TileIndex:
        return self._keys.index

    @cached_property
    def _defaults(self) -> Defaults:
        facts = self._version.facts
        smallest = defaults_for(np.array([facts.smallest]), np.ones(1))
        if not (smallest.notes or facts.rule.regions):  # the table need not be read
            return smallest
        codes = self._index.codes
        sides = np.sort(codes[["height", "width"]].to_numpy())
        across = self._index.pieces["area"].to_numpy() / sides[:, 1] if facts.rule.regions else sides[:, 0]
        return defaults_for(across, codes["count"].to_numpy(), facts.rule.regions)

    def _recipes(self, specs: Sequence[Spec]) -> Recipes:
        return views.Names(self._version, self._keys).recipes(specs)

    def _features(self, recipes: Recipes) -> xr.Dataset:
        extract(self._version, recipes)
        return views.features_view(self._index, recipes)

    def _training_features(self, recipes: Recipes) -> xr.Dataset:
        """Features that name the images which no model may learn from or be scored on."""
        features, sets = self._features(recipes), views.contradictions_in(self._index)
        return features.assign_attrs(contradictory=list(chain(*sets))) if sets else features

    def _train(
        self, recipes: Recipes, model: Any, seed: int, false_alarms: float | None = None
    ) -> "models.Labeller":
        return models.train(self._index, recipes, self._training_features(recipes), model, seed, false_alarms)

    def __len__(self) -> int:
        return self._version.tiles

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name.startswith("_")]

    def _repr_html_(self) -> str:
        return report.dataset_html(self)

    def __repr__(self) -> str:
        facts = self._version.facts
        totals = ", ".join(map(counted, (facts.images, len(self), facts.classes), ("image", "tile", "class")))
        where = f", where {self.selection}" if self.selection else ""
        return f"<texstore.Dataset {self.name}, version {self.version}{where}: {totals}, {facts.dtype}>"
