import pytest

import sgspark
from tests.corpora import save_model


@pytest.fixture
def make(tmp_path):
    return lambda vectors, **options: sgspark.load(save_model(tmp_path / "model", vectors, **options))
