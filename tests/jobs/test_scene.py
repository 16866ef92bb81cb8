"""Land cover from polygons in another projection, on scenes whose nodata is not stated."""

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.warp import transform, transform_geom

CLASSES = np.array(["crop", "forest", "water"], object)
SPECTRA = np.array([[900, 2600], [400, 3400], [300, 500]])
FIELD, SIDE, BORDER = 12, 48, 4  # in pixels
ZONE, NEXT_ZONE = "EPSG:32615", "EPSG:32616"


def write_scene(path, fields, crs, seed):
    """Square fields of these classes, with a black border on the left. Gives each pixel's class."""
    truth = np.kron(fields, np.ones((FIELD, FIELD), int))
    pixels = SPECTRA[truth].transpose(2, 0, 1) + np.random.default_rng(seed).normal(0, 40, (2, SIDE, SIDE))
    pixels[..., :BORDER] = 0
    (west,), (north,) = transform("EPSG:4326", crs, [-90.1], [15.7])
    place = {"crs": crs, "transform": rasterio.Affine(30, 0, west, 0, -30, north)}
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 2, dtype="uint16", **place) as scene:
        scene.write(pixels.astype(np.uint16))
    return truth


def write_polygons(path, scene_path, fields):
    """The middle 4 × 4 pixels of each field, in Web Mercator."""
    with rasterio.open(scene_path) as scene:
        middles = [scene.xy(*(FIELD * (np.array(at) + 0.5)), offset="ul") for at in np.ndindex(fields.shape)]
        squares = shapely.buffer(shapely.points(middles), 60, cap_style="square")
        shapes = [shapely.geometry.shape(transform_geom(scene.crs, "EPSG:3857", each)) for each in squares]
    columns = {"landcover": CLASSES[fields.ravel()], "surveyor": np.full(fields.size, "Ada", object)}
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        [*columns.values()],
        [*columns],
        crs="EPSG:3857",
        geometry_type="Polygon",
    )


def assert_maps(map_path, scene_path, truth):
    with rasterio.open(map_path) as classes, rasterio.open(scene_path) as scene:
        assert classes.crs == scene.crs
        assert classes.res == scene.res
        np.testing.assert_allclose(classes.xy(0, 0), scene.xy(2, 2), rtol=0, atol=1e-3)
        cells, tags = classes.read(1), classes.tags(1)
    assert [tags[f"CLASS_{code}"] for code in range(1, 5)] == [*CLASSES, "(unknown)"]

    y, x = np.mgrid[2 : SIDE - 2, 2 : SIDE - 2]
    np.testing.assert_array_equal(cells == 0, x < BORDER)
    in_one_field = ((y - 2) // FIELD == (y + 2) // FIELD) & ((x - 2) // FIELD == (x + 2) // FIELD)
    judged = in_one_field & (x >= BORDER + 2)
    is_known = cells[judged] != 4
    assert is_known.mean() > 0.8
    np.testing.assert_array_equal(cells[judged][is_known], truth[y, x][judged][is_known] + 1)


def test_polygons_become_maps_that_line_up(reader):
    fields = np.arange(16).reshape(4, 4) % 3
    truth = write_scene("scene.tif", fields, ZONE, seed=0)
    write_polygons("fields.gpkg", "scene.tif", fields)
    later_fields = np.rot90(fields)
    later_truth = write_scene("later.tif", later_fields, NEXT_ZONE, seed=1)
    misdrawn = later_fields.copy()
    misdrawn[0] = (misdrawn[0] + 1) % 3
    write_polygons("checks.gpkg", "later.tif", misdrawn)

    ingested, scored, *_ = reader.follow()

    assert "256 tiles" in ingested.out
    assert "3 classes" in ingested.out
    [row] = [line.split() for line in scored.out.splitlines() if line.split()[1:2] == ["intensity"]]
    assert row[3] == "100.00%"
    assert "rest on 16 tested" in " ".join(scored.out.split())  # the polygons, and not their tiles
    assert_maps("classes.tif", "scene.tif", truth)
    assert_maps("later_classes.tif", "later.tif", later_truth)
    assert reader.names["accuracy"] == 0.75
