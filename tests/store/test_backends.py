import errno
import os
import stat
from pathlib import Path

import pytest

import texstore as tx
from tests.servers import DUMMY_CREDENTIALS, Without, s3_client
from tests.store.helpers import by_source, keys
from texstore.storage.s3 import Bucket


@pytest.mark.slow
def test_images_on_s3_give_the_segments_of_their_folder(s3_url, textures, store):
    for path in textures.glob("*/*"):
        s3_client().upload_file(str(path), s3_url[5:], f"in/{path.relative_to(textures)}")
    remote = tx.open(f"{s3_url}/s").ingest("t", f"{s3_url}/in")
    assert by_source(remote) == by_source(store.ingest("t", textures))
    assert keys(f"{s3_url}/s", "tiles", "features") == keys(store.location, "tiles", "features")
    assert tx.open(f"{s3_url}/s").ingest("t", f"{s3_url}/in").version == 1


def test_a_store_may_be_a_whole_bucket(s3_url, textures):
    tx.open(s3_url).ingest("t", textures).extract("lbp")
    assert tx.open(f"{s3_url}/").verify().groups == 2


def test_aws_profiles_work_and_no_credentials_are_stored(s3_url, textures, tmp_path, monkeypatch):
    secret = DUMMY_CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
    profile = f"[profile team]\naws_access_key_id = dummy\naws_secret_access_key = {secret}\n"
    (tmp_path / "config").write_text(profile)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    tx.open(s3_url).ingest("t", textures).extract("lbp")
    for key in keys(s3_url, "tiles", "features", "datasets"):
        assert secret.encode() not in bytes(Bucket(s3_url).get(key))
    monkeypatch.setenv("AWS_PROFILE", "other")
    with pytest.raises(tx.StoreError, match="No AWS credentials"):
        tx.open(s3_url)


def test_a_missing_bucket_is_explained(s3_url):
    with pytest.raises(tx.StoreError, match="Check the bucket"):
        tx.open(f"{s3_url}-not/s")


def test_a_server_that_ignores_create_if_absent_is_refused_before_any_write(s3_url, textures, proxy):
    proxy.inject(Without("If-None-Match"))
    with pytest.raises(tx.StoreError, match="ignores create-if-absent"):
        tx.open(s3_url).ingest("t", textures)
    assert Bucket(s3_url).children("") == []


def test_a_disk_without_hard_links_is_refused_before_any_write(store, textures, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(tx.StoreError, match="hard links"):
        store.ingest("t", textures)
    assert [path for path in Path(store.location).rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("name", ["../x", "a/b", "/etc", "..", ".", "", "a\\b", "a\0", "x\n", "a" * 300])
def test_a_name_cannot_leave_the_store(location, textures, tmp_path, name):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(tx.UsageError, match="cannot name a data set"):
        tx.open(location).ingest(name, textures)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_of_other_files_is_not_made_a_store(textures):
    with pytest.raises(tx.StoreError, match=r"not a texstore store.*brick"):
        tx.open(textures)


def test_a_newer_format_is_refused(store, textures):
    store.ingest("t", textures)
    Path(store.location, "texstore.json").write_text('{"format": 3}')
    with pytest.raises(tx.StoreError, match=r"format version 3.*Upgrade"):
        tx.open(store.location)


@pytest.mark.parametrize("umask", [0o022, 0o027, 0o002])
def test_files_follow_the_umask(store, textures, umask):
    before = os.umask(umask)
    try:
        store.ingest("t", textures).extract("lbp")
    finally:
        os.umask(before)
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode) & 0o777) for path in Path(store.location).rglob("*")
    }
    assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}
