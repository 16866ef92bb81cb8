"""An image as it is put together from the store, against the pixels and labels that were ingested."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageColor
from scipy.ndimage import binary_erosion

import texstore as tx
from tests.dashboard.pages import MARKUP, flip_a_bit, soup
from texstore.errors import DamageError, UsageError
from texstore.report import TileBrowser, colourings, mosaic
from texstore.report.images import Box, Images
from texstore.report.mosaic import Display, Mosaic, Sight
from texstore.report.recent import Recent
from texstore.report.scores import choose
from texstore.storage import chunks, segments

RANDOM = np.random.default_rng(0)
PHOTO = RANDOM.integers(0, 256, (70, 100, 3), np.uint8)
Y, X = np.mgrid[:70, :100]
# A ring, a disc in its hole, and a square that touches the ring.
OBJECTS = np.select(
    [
        np.hypot(Y - 30, X - 30) < 6,
        abs(np.hypot(Y - 30, X - 30) - 15) < 4,
        (abs(Y - 30) < 9) & (abs(X - 55) < 9),
    ],
    [2, 1, 3],
).astype(np.uint8)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Its images lie in several segments, of several chunks each."""
    monkeypatch.setattr(segments, "SEGMENT_TILES", 32)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2048)
    return tx.open(tmp_path / "images.tex")


def saved(folder, pixels, name="photo.png"):
    Image.fromarray(pixels).save(folder / name)
    return folder / name


def first(dataset):
    return Images(dataset._index)[0]


def filled(image, box=None, scale=1, bands=(0, 1, 2)):
    made = Mosaic(image, Sight.of(box or image.extent, image.extent, scale), Display.of(image, bands))
    return made, sum(made.fill())


def picture(image, **options):
    return np.asarray(filled(image, **options)[0].picture())


def footprint(dataset, shape=(70, 100)):
    """Where the data set says that it has tiles."""
    covered, places = np.zeros(shape, bool), dataset.features()
    for y, x, height, width in zip(
        *(places[name].values for name in ("y", "x", "height", "width")), strict=True
    ):
        covered[y : y + height, x : x + width] = True
    return covered


@pytest.mark.slow
@pytest.mark.parametrize(("tile", "stride"), [(None, None), (10, 10), (9, 11), (15, 4)])
def test_any_part_has_the_very_pixels_and_needs_no_file(store, tmp_path, tile, stride):
    dataset = store.ingest("photo", path := saved(tmp_path, PHOTO), tile=tile, stride=stride)
    path.unlink()
    image, covered = first(dataset), footprint(dataset)
    expected = np.dstack([PHOTO, np.full((70, 100), 255)]) * covered[..., None]
    expected = expected[: image.extent.height, : image.extent.width]
    assert expected[-1, :, 3].any()
    assert expected[..., 3].sum() == 255 * covered.sum()
    for top, left, height, width in [(0, 0, 70, 100), (13, 27, 31, 22), (-20, 60, 50, 900), (33, 33, 1, 1)]:
        shown = picture(image, box=Box(top, left, height, width))
        np.testing.assert_array_equal(shown, expected[max(top, 0) : top + height, left : left + width])


@pytest.mark.slow
def test_from_afar_a_pixel_is_a_mean_and_only_what_is_in_sight_is_read(store, tmp_path):
    image = first(store.ingest("photo", saved(tmp_path, PHOTO[:64, :96]), tile=8))
    _, corner = filled(image, Box(0, 0, 8, 8), scale=1 / 2)
    far, read = filled(image, scale=1 / 4)
    means = PHOTO[:64, :96].reshape(16, 4, 24, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(far.pixels, means, atol=0.51)
    assert (read, filled(image, scale=1 / 4)[1]) == (64 * 96 * 3, 0)
    assert 0 < corner <= 2048 + 8 * 8 * 3


@pytest.mark.parametrize("scale", [1e-9, 1 / 40, 1, 48])
def test_a_sight_is_no_larger_than_a_screen(scale):
    scene = Box(0, 0, 40_000, 40_000)
    sight = Sight.of(Box(-5, 7, 10**9, 10**9), scene, scale)
    assert max(sight.shape) <= 2049
    assert min(sight.box[2:]) >= 40_000 - 7


def test_masked_pixels_are_clear_and_darken_no_neighbour(store, tmp_path):
    (tmp_path / "masks").mkdir()
    saved(tmp_path / "masks", valid := (OBJECTS == 0).astype(np.uint8) * 255)
    path = saved(tmp_path, np.full((70, 100), 200, np.uint8))
    dataset = store.ingest("masked", path, tile=10, masks=tmp_path / "masks", min_valid=0.01)
    made, _ = filled(first(dataset), bands=(0,))
    np.testing.assert_array_equal(np.asarray(made.picture())[..., 3], valid)
    tinted = made.overlay(lambda numbers: np.full((len(numbers), 4), 255), 1, 1)
    np.testing.assert_array_equal(np.asarray(tinted)[..., 3], valid)
    far = picture(first(dataset), scale=1 / 4, bands=(0,))
    assert set(far[far[..., 3] > 0, 0]) == {200}


def test_bands_of_16_bits_are_each_stretched_alike_in_every_part(store, tmp_path):
    bands = np.stack([X * 3 + 100, Y * 900, X + Y, 60_000 - X * 10]).astype(np.uint16)
    tifffile.imwrite(tmp_path / "scene.tif", bands, photometric="minisblack", planarconfig="separate")
    image = first(store.ingest("scene", tmp_path / "scene.tif", tile=10))
    whole = picture(image, bands=(3, 1, 0))
    expected = 255 * np.dstack([1 - X / 99, Y / 69, X / 99]) ** 0.6
    np.testing.assert_allclose(whole[..., :3], expected, atol=6)
    np.testing.assert_array_equal(picture(image, box=Box(20, 30, 9, 9), bands=(3, 1, 0)), whole[20:29, 30:39])


def test_regions_are_drawn_and_found_by_their_outlines(store, tmp_path):
    dataset = store.ingest("cells", saved(tmp_path, PHOTO), regions=saved(tmp_path, OBJECTS, "objects.png"))
    image, ids = first(dataset), np.append(dataset.features()["region"].values.astype(int), 0)
    objects = OBJECTS[: image.extent.height, : image.extent.width]
    made, _ = filled(image)
    np.testing.assert_array_equal(ids[made.owners], objects)
    np.testing.assert_array_equal(np.asarray(made.picture())[..., 3] > 0, objects > 0)
    assert [image.tile_at(30, x) for x in (30, 15, 22, 55)] == [
        *map([*ids].index, (2, 1)),
        None,
        [*ids].index(3),
    ]
    outline = np.asarray(made.overlay(colourings.Colouring().colours, 0.4, 1))[30, :40, 3]
    assert np.flatnonzero(outline).tolist() == [12, 18, 25, 35]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["regions", "annotations"])
def test_surroundings_are_those_of_the_same_pixels_and_never_of_a_changed_file(store, tmp_path, kind):
    outlines = {kind: saved(tmp_path, OBJECTS, "objects.png")} | ({} if kind == "regions" else {"tile": 5})
    part = store.ingest("part", saved(tmp_path, PHOTO), **outlines)
    store.ingest("changed", saved(tmp_path, 255 - PHOTO))
    assert first(part).surroundings is None
    assert not picture(first(part))[0, 0].any()
    store.ingest("whole", saved(tmp_path, PHOTO, "renamed.png"), tile=None if kind == "regions" else 10)
    image = first(part)
    assert image.surroundings.version.name == "whole"
    made, _ = filled(image)
    np.testing.assert_array_equal(made.pixels, PHOTO[: image.extent.height, : image.extent.width])
    assert made.owners[0, 0] == -1
    assert made.owners.max() == len(part) - 1


def test_tiles_at_a_stride_of_1_colour_their_middles_and_a_click_agrees(store, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_TILES", 8192)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 16)
    classes = saved(tmp_path, OBJECTS, "classes.png")
    dataset = store.ingest("land", saved(tmp_path, PHOTO), tile=9, stride=1, annotations=classes, cover=0)
    image, browser = first(dataset), TileBrowser(dataset)
    made, _ = filled(image)
    crop = np.s_[: image.extent.height, : image.extent.width]
    np.testing.assert_array_equal(made.pixels, (PHOTO * footprint(dataset)[..., None])[crop])
    palette = [(0, 0, 0, 0), *((*ImageColor.getrgb(browser.colours[name]), 102) for name in "123")]
    tinted = made.overlay(colourings.labels(image, browser).colours, 0.4, 1)
    expected = np.array(palette)[OBJECTS[crop]]
    labelled = OBJECTS[crop] > 0
    expected[labelled & ~binary_erosion(labelled, border_value=1), 3] = 255  # the outline of each area
    np.testing.assert_array_equal(tinted, expected)
    assert image.box(image.tile_at(30, 55)) == (26, 51, 9, 9)
    assert image.tile_at(0, 0) is None


def test_damage_is_an_error_that_names_its_chunk(store, tmp_path):
    image = first(store.ingest("photo", saved(tmp_path, PHOTO), tile=10))
    chunk = flip_a_bit(store, "tiles/*/pixels/c.0*")
    with pytest.raises(DamageError, match=chunk.name):
        filled(image)


def test_images_are_found_by_place_name_and_tile(evaluated):
    images, sources = Images(evaluated.dataset._index), evaluated.dataset.features()["source"].values
    assert images.names(1000) == list(dict.fromkeys(sources))
    assert len(images) == 36
    for image in (images[7], images.named(f"brick/{MARKUP}.png"), images.holding(200)):
        np.testing.assert_array_equal(image.positions, np.flatnonzero(sources == image.name))
    assert 200 in images.holding(200).positions
    assert images.named("brick") is None
    with pytest.raises(UsageError, match="tiles 0 to 323"):
        images.holding(324)


def test_held_out_predictions_follow_their_tiles_into_another_version(evaluated, copied):
    then = TileBrowser(copied["textures"])
    now = TileBrowser(then.dataset.drop("brick/00.png"))
    row = choose(now.dataset.result(tiles=False), "lbp(mapping=riu2)", "lda")
    called = evaluated.scores["prediction"].sel(descriptor="lbp(mapping=riu2)", model="lda", repeat=0)
    for place in range(0, 35, 4):
        image = Images(now.dataset._index)[place]
        colouring = colourings.held_out(image, now, row, then)
        expected = evaluated.scores["label"].values[called.values[called["source"] == image.name]]
        assert [*map(colouring.words, range(9))] == expected.tolist()


def test_tiles_that_a_result_did_not_score_have_no_prediction(copied, tmp_path):
    dataset = copied["textures"]
    scores = (scored := dataset.where(y=[32, 64])).evaluate("lbp", model="lda", folds=2)
    name, row = Images(dataset._index)[1].name, choose(scores)

    def called(version):
        image = Images(version._index).named(name)
        colouring = colourings.held_out(image, TileBrowser(version), row, TileBrowser(scored))
        return [colouring.words(number) != "(not tested)" for number in range(len(image))]

    assert called(dataset) == [False] * 3 + [True] * 6
    (tmp_path / "new" / name).parent.mkdir(parents=True)
    saved(tmp_path / "new", RANDOM.integers(0, 256, (96, 96), np.uint8), name)
    other = copied.ingest("other", tmp_path / "new", tile=32)  # the same name, with other pixels
    assert called(other) == [False] * 9


def test_a_feature_is_read_as_its_tiles_come_into_sight(store, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_TILES", 8)
    dataset = store.ingest("slope", saved(tmp_path, (X + Y).astype(np.uint8)), tile=10)
    image, features = first(dataset), dataset.features("intensity")["intensity"]
    colouring = colourings.Feature(image, features, "mean")
    assert np.isnan(colouring.values).any()
    scale = colouring.low, colouring.high
    list(colouring.load(np.arange(70)))
    np.testing.assert_allclose(colouring.values, image.boxes.top + image.boxes.left + 9, rtol=1e-5)
    ends = colouring.colours(np.array([colouring.values.argmin(), colouring.values.argmax()]))
    assert ends.tolist() == [[68, 1, 84, 255], [253, 231, 37, 255]]
    assert scale == (colouring.low, colouring.high)
    with pytest.raises(UsageError, match="Did you mean mean"):
        colourings.Feature(image, features, "maen")


def test_a_models_answers_and_their_legends(evaluated):
    dataset, browser = evaluated.dataset, TileBrowser(evaluated.dataset)
    prediction = dataset.where(label=["grass", MARKUP]).train("lbp", model="lda").predict(dataset)
    answers = colourings.Answers.of(prediction, MARKUP)
    expected = np.where(prediction["unknown"], "(unknown)", prediction["label"])
    assert {"(unknown)", MARKUP} <= set(expected)
    for place in (0, 12, 24, 35):
        image = Images(dataset._index)[place]
        classes, own = answers.classes(image, browser), expected[image.positions].tolist()
        assert [*map(classes.words, range(9))] == own
        legend = soup(classes.legend())
        counts = {each.bdi.text: int(each.small.text.split()[0]) for each in legend.select("li")}
        assert counts == {name: own.count(name) for name in own}
        assert not legend.img
        np.testing.assert_array_equal(answers.novelties(image).values, prediction["novelty"][image.positions])


def test_what_is_kept_of_chunks_stays_within_its_room(store, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "_LIGHT", recent := Recent(3 << 12))
    filled(first(store.ingest("photo", saved(tmp_path, PHOTO), tile=10)))
    assert len(recent._items) == 3
