import os

import pytest
from hypothesis import settings

from sgspark.cli.main import as_flag
from sgspark.option_names import spelling_options

os.environ["OMP_WAIT_POLICY"] = "passive"  # PyTorch's idle threads would spin, and starve the tests beside them
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def topics_file(tmp_path_factory):
    from tests.corpora import write_topics

    return write_topics(tmp_path_factory.mktemp("corpus") / "topics.txt")


@pytest.fixture(autouse=True)
def options_spelled_as_flags():
    """Tests read messages as the command line shows them. test_option_names.py checks the other spellings."""
    with spelling_options(as_flag):
        yield
