import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


@pytest.fixture
def ingest(store, folder):
    return lambda **options: store.ingest("set", folder, **options)
