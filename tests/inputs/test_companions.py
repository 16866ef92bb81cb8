"""Side files and parts count as their image's own bytes, and no other file is passed over in silence."""

import shutil
from pathlib import Path

import pytest

import texstore as tx
from tests.store.helpers import labels_of, save
from texstore import cluster
from texstore.inputs import Reading, discover, formats, survey
from texstore.inputs.files import folders

NOTE = '<PAMDataset><Metadata><MDI key="note">{}</MDI></Metadata></PAMDataset>'


def digest(path):
    return survey(str(path), Reading()).digest


def test_a_side_file_is_noticed_as_it_comes_changes_and_goes(store, tmp_path):
    save(tmp_path / "in/a.tif")
    store.ingest("d", tmp_path / "in").relabel({"a.tif": "oak"})
    alone, side = digest(tmp_path / "in/a.tif"), tmp_path / "in/a.tif.aux.xml"
    for change in (
        lambda: side.write_text(NOTE.format(1)),
        lambda: side.write_text(NOTE.format(2)),
        side.unlink,
    ):
        change()
        dataset = store.ingest("d", tmp_path / "in")
        assert (dataset.ingested.replaced, dataset.ingested.notes) == (1, [])
        assert labels_of(dataset) == {"a.tif": "oak"}
    assert digest(tmp_path / "in/a.tif") == alone


def test_a_listing_and_a_look_agree_on_stamp_and_digest(tmp_path):
    for name in ("a.tif", "b.tif"):
        save(tmp_path / name)
        (tmp_path / f"{name}.aux.xml").write_text(NOTE.format(1))
    assert digest(tmp_path / "a.tif") == digest(tmp_path / "b.tif")
    hashed = survey(str(tmp_path / "a.tif"), Reading()).image
    for found in (discover([tmp_path])[0], *discover([tmp_path / "a.tif", tmp_path / "a.tif.aux.xml"])):
        assert (found.stamp, found.companions) == (hashed.stamp, (f"{tmp_path}/a.tif.aux.xml",))


def test_a_side_file_that_changes_meanwhile_fails_its_image(store, tmp_path):
    save(tmp_path / "in/a.tif")
    (side := tmp_path / "in/a.tif.aux.xml").write_text(NOTE.format(1))

    def edit(title, done, total):
        if (title, done) == ("Reading headers", total):
            side.write_text(NOTE.format(22))

    with cluster.watching(edit), pytest.raises(tx.InputError, match="changed while it was read"):
        store.ingest("d", tmp_path / "in")


def test_the_images_of_a_folder_are_not_searched_for_side_files(store, textures, monkeypatch):
    asked, isfile = [], folders.os.path.isfile
    monkeypatch.setattr(folders.os.path, "isfile", lambda path: asked.append(str(path)) or isfile(path))
    store.ingest("d", textures)
    assert asked
    assert not [path for path in asked if path.endswith(formats.SIDE_ENDINGS)]


def test_ground_truth_beside_the_tests_is_left_out(store, tmp_path):
    names = ("nut/train/good/0.png", "nut/test/cut/0.png", "nut/ground_truth/cut/0_mask.png")
    for seed, name in enumerate(names):
        save(tmp_path / "in" / name, seed)
    dataset = store.ingest("d", tmp_path / "in")
    assert sorted(labels_of(dataset)) == sorted(names[:2])
    assert f"ground truth, which is no class: 1 ({names[2]})" in str(dataset.ingested)


def test_ground_truth_beside_other_classes_is_one(store, tmp_path):
    for seed, name in enumerate(("ground_truth/0.png", "generated/0.png")):
        save(tmp_path / "in" / name, seed)
    assert store.ingest("d", tmp_path / "in").ingested.classes == 2


def test_files_that_are_not_read_are_counted_by_suffix(store, tmp_path):
    folder = tmp_path / "in"
    save(folder / "a/1.png")
    shutil.copy(folder / "a/1.png", folder / "a/1_mask.png")
    for name in ("a/2.xyz1", "a/3.XYZ1", "LICENSE", "Thumbs.db", ".DS_Store", "a/1.pgw"):
        Path(folder, name).write_text("1 0 0 -1 0 0")
    (folder / "labels.csv").write_text("path,label\na/1.png,oak\n")
    (note,) = store.ingest("d", folder, labels=folder / "labels.csv", masks=folder).ingested.notes
    assert note.startswith("Files not read, by suffix: 2 .xyz1, 1 with none.")


def test_the_parts_of_a_mosaic_are_its_bytes_and_no_images(store, tmp_path):
    save(tmp_path / "in/parts/left.tif", 1)
    (tmp_path / "in/all.vrt").write_text(
        '<VRTDataset rasterXSize="48" rasterYSize="48"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">parts/left.tif</SourceFilename><SourceBand>1</SourceBand>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    first = store.ingest("d", tmp_path / "in")
    assert first.ingested.notes == ["Files read only as parts of another: 1 (parts/left.tif)."]
    first.relabel({"all.vrt": "oak"})
    assert store.ingest("d", tmp_path / "in").ingested.decoded == 0
    pixels = save(tmp_path / "in/parts/left.tif", 2)
    second = store.ingest("d", tmp_path / "in")
    assert second.tiles().values.tolist() == [pixels.tolist()]
    assert labels_of(second) == {"all.vrt": "oak"}
