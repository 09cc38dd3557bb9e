import pytest
import torch
from simulators import NORMAL, QUICK, linear

from remcmpi.sbi import train


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """These networks are too small to gain from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def mixture():
    return train(linear, NORMAL, epochs=8, checks=2000, **QUICK | {"components": 3})


@pytest.fixture(scope="session")
def flow():
    return train(linear, NORMAL, epochs=10, width=16, depth=1, seed=1)
