"""A model as JSON and arrays, and back. The names here are those of files that must always open."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texstore.buckets import is_s3
from texstore.errors import InputError, TexstoreError, UsageError, listing
from texstore.evaluate.comparability import Imagery
from texstore.evaluate.fits.trained import Trained
from texstore.evaluate.models.catalogue import MODELS
from texstore.evaluate.models.discriminant import LinearDiscriminant
from texstore.evaluate.models.estimators import (
    KernelSVM,
    LinearSVM,
    NearestTile,
    OnlyClass,
    Perceptron,
    squared_lengths,
)
from texstore.evaluate.models.nystrom import Nystrom
from texstore.evaluate.novelty.detector import Novelty
from texstore.models.labeller import Labeller
from texstore.models.saving.archive import Archive, model_target, read_archive, write_archive
from texstore.models.saving.parts import StatedPart, restore, state
from texstore.scales import Parts, Scaling
from texstore.storage import root
from texstore.storage.documents import Json
from texstore.storage.facts import Facts
from texstore.version import __version__

FORMAT = 1

Arrays = dict[str, np.ndarray]

# Each classifier's class, and the fitted attributes that it answers from, without their last underscore.
_CLASSIFIERS: dict[str, tuple[type, tuple[str, ...]]] = {
    "svm": (KernelSVM, ("gamma", "vectors", "counts", "weights", "intercepts")),
    "liblinear": (LinearSVM, ("coef", "intercept")),
    "mlp": (Perceptron, ("mean", "spread", "hidden_coef", "hidden_intercept", "coef", "intercept")),
    "knn": (NearestTile, ("tiles", "starts")),
    "lda": (LinearDiscriminant, ("coef", "intercept")),
    "nystrom": (Nystrom, ("centre", "projection", "landmarks", "gamma", "coef", "intercept")),
    "detector": (OnlyClass, ()),
}
_UNDERSTOOD = root.FEATURES | _CLASSIFIERS.keys()


def save(labeller: Labeller, path: str | os.PathLike[str], loaded: Sequence[StatedPart] = ()) -> None:
    """A model that was `loaded` keeps its parts as its file had them, whether or not their code is here."""
    trained, imagery = labeller.trained, labeller.imagery
    classifier, fitted = _state_classifier(trained.estimator, labeller.attrs["model"])
    target = model_target(path)
    parts = loaded or [state(recipe, imagery) for recipe in labeller.recipes]
    document = {
        "format": FORMAT,
        "requires": [classifier, *imagery.facts.features],
        "spec": labeller.spec,
        "classes": labeller.classes,
        "classifier": classifier,
        "training": labeller.attrs,
        "provenance": labeller.provenance,
        "reading": labeller.reading,
        "images": {"dataset": imagery.name, "facts": imagery.facts.stated, "sides": imagery.sides},
        "parts": [part.entry for part in parts],
    }
    groups: dict[str, dict[Any, Any]] = {
        "scaling": {"offset": trained.scaling.offset, "weight": trained.scaling.weight},
        "classifier": fitted,
        "novelty": labeller.novelty.to_dict(),
        "witness": {number: part.witness for number, part in enumerate(parts)},
    }
    arrays = {
        f"{group}/{name}": np.asarray(value)
        for group, values in groups.items()
        for name, value in values.items()
        if value is not None
    }
    write_archive(Archive(document, arrays), target)


def load(path: str | os.PathLike[str]) -> tuple[Labeller, list[StatedPart]]:
    location = os.fspath(path)
    try:
        document, arrays = read_archive(location)
        _require_understood(location, document)
        return _restore(document, arrays, None if is_s3(location) else Path(location).expanduser().parent)
    except TexstoreError:
        raise
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model file {location} is not as texstore writes them ({error!r}). Save the model anew."
        ) from error


def _require_understood(location: str, document: Json) -> None:
    if document["format"] > FORMAT:
        lacking = f"has format {document['format']}, and texstore {__version__} reads up to {FORMAT}"
    elif unknown := sorted(set(document["requires"]) - _UNDERSTOOD):
        lacking = f"requires {listing(unknown)}, which texstore {__version__} lacks"
    else:
        return
    raise InputError(f"The model file {location} {lacking}. Upgrade texstore.")


def _restore(document: Json, arrays: Arrays, folder: Path | None) -> tuple[Labeller, list[StatedPart]]:
    def group(name: str) -> Arrays:
        return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")}

    images, entries, classes = document["images"], document["parts"], tuple(document["classes"])
    imagery = Imagery(images["dataset"], Facts.of(images["facts"]), tuple(images["sides"]))
    stated = [StatedPart(entry, arrays.get(f"witness/{number}")) for number, entry in enumerate(entries)]
    parts = Parts(tuple(each["kind"] for each in entries), tuple(len(each["features"]) for each in entries))
    trained = Trained(
        Scaling(arrays["scaling/offset"], arrays["scaling/weight"]),
        _restore_classifier(document["classifier"], group("classifier"), parts),
        len(classes),
        Novelty.from_dict(group("novelty")),
    )
    labeller = Labeller(
        spec=document["spec"],
        recipes=tuple(restore(part, imagery, folder) for part in stated),
        parts=parts,
        imagery=imagery,
        trained=trained,
        classes=classes,
        attrs=document["training"],
        provenance=document["provenance"],
        reading=document["reading"],
    )
    return labeller, stated


def _state_classifier(estimator: Any, title: str) -> tuple[str, dict[str, Any]]:
    for name, (kind, attributes) in _CLASSIFIERS.items():
        if type(estimator) is kind:
            fitted = {each: getattr(estimator, f"{each}_") for each in ("classes", *attributes)}
            if kind is KernelSVM:  # they are float32 features, and most of the file
                fitted["vectors"] = fitted["vectors"].astype(np.float32)
            return name, fitted
    raise UsageError(
        f"This model cannot be saved, since its estimator {title} is your own. A model file holds data only, "
        "and an estimator could be kept only as a pickle, which can run code and may not open with another "
        f"scikit-learn. It works in memory. To save a model, let `model=` be one of {', '.join(MODELS)}."
    )


def _restore_classifier(name: str, arrays: Arrays, parts: Parts) -> Any:
    kind, attributes = _CLASSIFIERS[name]
    estimator = kind(parts.is_histogram) if kind is NearestTile else kind()
    # A number must be Python's again, since NumPy's would widen float32.
    fitted = {"projection": None} | {key: each if each.ndim else each.item() for key, each in arrays.items()}
    if kind is KernelSVM:
        fitted["vectors"] = vectors = arrays["vectors"].astype(np.float64)
        estimator.squares_ = squared_lengths(vectors)
    for attribute in ("classes", *attributes):
        setattr(estimator, f"{attribute}_", fitted[attribute])
    return estimator
