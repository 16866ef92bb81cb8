"""Which files a source means, and which mask is whose."""

import os

import pytest

from tests.inputs.samples import BRICK, put
from texstore.errors import InputError
from texstore.inputs import Reading, discover, find_masks, survey


def touch(root, *names):
    for name in names:
        put(root / name, b"x")


def relatives(*sources, **options):
    return [image.relative for image in discover(sources, **options)]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.png", ["top.png"]),
        ("*/*.png", ["a/1.png", "b/3.png"]),
        ("**/*.png", ["a/1.png", "a/deep/2.png", "b/3.png", "top.png"]),
        ("[a]", ["a/1.png", "a/deep/2.png"]),
        ("b/?.*", ["3.png", "4.jpg"]),
    ],
)
def test_globs_below_a_folder_whose_name_looks_like_one(tmp_path, glob, expected):
    touch(tmp_path / "scans [1]", "top.png", "a/1.png", "a/deep/2.png", "b/3.png", "b/4.jpg", "b/4.txt")
    assert relatives(f"{tmp_path}/scans [1]/{glob}") == expected


def test_named_files_keep_the_folders_that_tell_them_apart(tmp_path, monkeypatch):
    touch(tmp_path, "a/1.png", "b/no suffix")
    monkeypatch.chdir(tmp_path)
    assert relatives("a/1.png") == ["1.png"]
    assert relatives("a/1.png", "./b/no suffix") == ["a/1.png", "b/no suffix"]
    assert relatives("*/*.png") == ["a/1.png"]


def test_a_file_reached_twice_is_found_once(tmp_path):
    touch(tmp_path, "images/a/1.png")
    (tmp_path / "link").symlink_to("images")
    assert relatives(tmp_path / "link", tmp_path / "images", tmp_path / "images/a/1.png") == ["a/1.png"]


def test_links_keep_their_own_names_and_a_broken_one_is_reported(tmp_path):
    touch(tmp_path, "pool/1.png")
    (tmp_path / "set").mkdir()
    for name, target in {
        "a": "../pool",
        "b": "../pool",
        "gone.png": "nowhere",
        "self.png": "self.png",
    }.items():
        (tmp_path / "set" / name).symlink_to(target)
    os.mkfifo(tmp_path / "set/pipe.png")
    assert relatives(tmp_path / "set") == ["a/1.png", "b/1.png", "gone.png", "self.png"]
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        survey(str(tmp_path / "set/gone.png"), Reading())


def test_excluded_places_are_left_out(tmp_path):
    touch(tmp_path, "a/1.png", "masks/a/1.png", "masks2/1.png", "roi.png")
    assert relatives(tmp_path, exclude=[tmp_path / "masks", tmp_path / "roi.png"]) == [
        "a/1.png",
        "masks2/1.png",
    ]


def test_a_name_that_is_not_utf8_is_read_and_spelt_out(tmp_path):
    put(tmp_path / os.fsdecode(b"caf\xe9.png"), BRICK)
    (found,) = discover([tmp_path])
    assert found.relative == r"caf\xe9.png"
    assert survey(found.location, Reading()).pages[0].width == 128


def test_a_stamp_is_withheld_while_fresh_and_notices_a_restored_time(tmp_path, monkeypatch):
    path = put(tmp_path / "1.png", b"old")
    before = path.stat()
    monkeypatch.setattr("time.time_ns", lambda: before.st_ctime_ns + 1000)
    assert discover([path])[0].stamp == ""
    monkeypatch.setattr("time.time_ns", lambda: before.st_ctime_ns + 10**11)
    stamp = discover([path])[0].stamp
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"new")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert discover([path])[0].stamp not in ("", stamp)


def mask_names(images, masks):
    return [mask and mask.relative for mask in find_masks(discover(images), masks)]


def test_masks_by_path_suffix_ending_or_unique_name(tmp_path):
    touch(tmp_path / "images", "a/1.jpg", "a/2.jpg", "a/3.jpg", "a/4.jpg", "a/5.jpg", "b/4.jpg")
    touch(tmp_path / "masks", "a/1.png", "a/2_mask.tif", "3.png", "4.png", "a/5.jpg.png")
    expected = ["a/1.png", "a/2_mask.tif", "3.png", None, "a/5.jpg.png", None]
    assert mask_names([tmp_path / "images"], tmp_path / "masks") == expected
    assert mask_names([tmp_path / "images"], tmp_path / "masks/3.png") == ["3.png"] * 6


def test_one_mask_is_not_given_to_two_folders_images(tmp_path):
    touch(tmp_path, "monday/1.png", "tuesday/1.png", "masks/1.png", "masks/tuesday/1.png")
    assert mask_names([tmp_path / "monday", tmp_path / "tuesday"], tmp_path / "masks") == [
        None,
        "tuesday/1.png",
    ]


def test_masks_may_lie_among_their_images(tmp_path):
    touch(tmp_path, "a/1.png", "a/1_mask.png")
    (mask,) = find_masks(discover([tmp_path], exclude=[tmp_path]), tmp_path)
    assert mask.relative == "a/1_mask.png"


def test_two_masks_for_one_image_are_an_error(tmp_path):
    touch(tmp_path, "images/1.jpg", "masks/1.png", "masks/1.tif")
    with pytest.raises(InputError, match=r"1\.jpg has several masks"):
        mask_names([tmp_path / "images"], tmp_path / "masks")
