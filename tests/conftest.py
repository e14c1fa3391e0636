import os
from pathlib import Path

import hypothesis
import pytest
import torch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)  # the test processes already fill the cores


@pytest.fixture
def real_data():
    """The folder of real data sets, which is not part of the project."""
    if not os.environ.get("POINTMORPH_DATA"):
        pytest.skip("POINTMORPH_DATA is not set")
    return Path(os.environ["POINTMORPH_DATA"])


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)
