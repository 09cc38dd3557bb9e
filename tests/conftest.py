from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def nmr():
    """The folder of real NMR data sets."""
    if not (DATA / "nmr").is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return DATA / "nmr"


@pytest.fixture(scope="session")
def peptide(tmp_path_factory):
    """The restraints and the sequence of a problem that samples in a moment."""
    from jobs import write_peptide

    return write_peptide(tmp_path_factory.mktemp("peptide"))
