"""Disks that lose replies, are full, refuse `chown`, or take two names for one."""

import errno
import os
import stat
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import texstore as tx
from tests.store.helpers import keys
from texstore.storage import log, root
from texstore.storage.folder import Folder

STACK = np.random.default_rng(0).integers(0, 256, (6, 256, 256), np.uint8)


def failure(code):
    return OSError(code, os.strerror(code))


@pytest.mark.slow
@pytest.mark.parametrize("code", [errno.EEXIST, errno.EIO])
def test_a_link_whose_reply_is_lost_counts_as_made(store, textures, monkeypatch, code):
    def link(*paths, link=os.link):
        link(*paths)
        raise failure(code)

    monkeypatch.setattr(os, "link", link)
    dataset = store.ingest("t", textures)
    assert (dataset.version, dataset.ingested.added) == (1, 36)
    assert len(dataset.drop("brick/*")) == 24
    store.remove("t")
    assert list(store) == []


def test_two_writers_of_the_same_change_write_different_bytes(store, monkeypatch):
    monkeypatch.setattr(log, "provenance", lambda author: {})
    store.ingest("t", STACK)
    objects = root.connect(store.location)
    version, seals = log.newest(objects, "t"), set()
    for _ in range(2):
        seals.add(version.restate("relabel", version.facts).entry["seal"])
        objects.delete(log.entry_key("t", 2))
    assert len(seals) == 2


def test_a_draft_that_is_taken_is_written_again(tmp_path, monkeypatch):
    def link(draft, target, link=os.link):
        monkeypatch.setattr(os, "link", link)
        Path(draft).unlink()
        link(draft, target)

    monkeypatch.setattr(os, "link", link)
    assert Folder(str(tmp_path)).create("a/b", b"bytes")
    assert (tmp_path / "a/b").read_bytes() == b"bytes"


def used(store):
    """Even an empty file takes room, as it does on some disks."""
    return sum(path.stat().st_size + 512 for path in Path(store.location).rglob("*") if path.is_file())


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
@pytest.mark.parametrize(
    "commands", [["rm t"], ["rm t -d lbp"], ["rm t --image *", "rm t --before 2"], ["gc --unreferenced"]]
)
@pytest.mark.slow
def test_removing_frees_a_full_disk(store, cli, monkeypatch, code, commands):
    store.ingest("t", STACK[:3], tile=32).extract("lbp")
    store.ingest("old", STACK[3:])
    store.remove("old")
    room = used(store)

    def write(self, draft, parts, durable, write=Folder._write):
        if used(store) + sum(map(len, parts)) + 512 > room:
            raise failure(code)
        write(self, draft, parts, durable)

    monkeypatch.setattr(Folder, "_write", write)
    with pytest.raises(tx.StoreError, match="Free some space"):
        store.ingest("more", STACK[:1])
    for verb, *rest in map(str.split, commands):
        assert cli(verb, store.location, *rest).status == 0
    store.ingest("more", STACK[:1])
    assert used(store) < room - 100_000
    assert len(keys(store.location, root.RESERVE)) == 4
    assert not store.verify().damage


def test_the_team_gets_its_rights_where_chown_fails(store, monkeypatch):
    def chown(*_):
        raise failure(errno.EINVAL)

    (folder := Path(store.location)).mkdir()
    folder.chmod(0o770)
    monkeypatch.setattr(os, "chown", chown)
    store.ingest("t", STACK)
    assert all(path.stat().st_mode & stat.S_IWGRP for path in folder.rglob("*"))


@pytest.fixture
def _insensitive_disk(monkeypatch):
    """A data set's folder keeps the name that it was given, and answers to any case or form of it."""

    def folded(name):
        return unicodedata.normalize("NFD", name).lower()

    def path(self, key, path=Folder._path):
        parts = key.split("/")
        if parts[0] == "datasets" and parts[1:]:
            held = (name for name in self.children("datasets") if folded(name) == folded(parts[1]))
            parts[1] = next(held, parts[1])
        return path(self, "/".join(parts))

    monkeypatch.setattr(Folder, "_path", path)


@pytest.mark.usefixtures("_insensitive_disk")
@pytest.mark.parametrize(
    ("held", "alike"), [("cloth", "Cloth"), ("\u00c5", "\u212b"), ("\uac00", "\u1100\u1161")]
)
def test_a_name_that_the_disk_takes_for_another_is_refused(store, held, alike):
    store.ingest(held, STACK[:1])
    before = keys(store.location, "datasets")
    for use in (lambda name: store.ingest(name, STACK), store.dataset, store.remove):
        with pytest.raises(tx.UsageError, match=f"named {held}, and its disk cannot tell that from {alike}"):
            use(alike)
    assert keys(store.location, "datasets") == before


@pytest.mark.usefixtures("_insensitive_disk")
def test_a_name_that_the_disk_lists_in_another_form_keeps_its_pixels(store):
    store.ingest("caf\u00e9", STACK)
    Path(store.location, "datasets/caf\u00e9").rename(Path(store.location, "datasets/cafe\u0301"))
    assert store.gc(unreferenced=True).files == 0
    assert list(store) == ["caf\u00e9"]


def test_names_that_differ_in_case_are_two_where_the_disk_allows(store):
    store.ingest("cloth", STACK[:1])
    if Path(store.location, "datasets/CLOTH").exists():
        pytest.skip("this disk ignores case")
    assert (len(store.ingest("Cloth", STACK)), len(store["cloth"])) == (6, 1)
