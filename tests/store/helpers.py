"""What the store's tests share."""

import numpy as np
import skimage.data
from PIL import Image

import texstore as tx
from texstore.storage import root


def save(path, seed=0, size=(48, 48), dtype=np.uint8):
    """Write a crop of a real texture that differs from seed to seed, and return its pixels."""
    top, left = np.random.default_rng(seed).integers(0, 512 - max(size), 2)
    pixels = skimage.data.gravel()[top : top + size[0], left : left + size[1]].astype(dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return pixels


def by_source(dataset, spec="lbp"):
    features = dataset.features(spec).compute()
    return dict(zip(features["source"].values, features[spec].values.tolist(), strict=True))


def labels_of(dataset, name="label"):
    features = dataset.features()
    return dict(zip(features["source"].values, features[name].values, strict=True))


def described(path, spec="lbp"):
    return tx.describe(np.asarray(Image.open(path)), spec).values.tolist()


def keys(location, *prefixes):
    objects = root.connect(location)
    return sorted(found.key for prefix in prefixes for found in objects.walk(prefix))
