import pytest
from store import toy_run


@pytest.fixture(params=["zarr", "hdf5"])
def kind(request):
    return request.param


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for setting in toy_run.SMALL:
        monkeypatch.setattr(*setting)
