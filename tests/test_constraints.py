"""The development pins must resolve with every build of PyTorch. A CPU build requires no Triton, and hides a clash."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
# What PyPI's Linux wheel of the pinned torch requires, besides CUDA. For a new pin, see `requires_dist` in
#     pip install --dry-run --ignore-installed --no-deps --report - 'torch===VERSION'
LINUX_WHEEL_REQUIRES = {
    "2.13.0": "triton==3.7.1 filelock typing-extensions>=4.10.0 setuptools>=77.0.3 sympy>=1.13.3 networkx>=2.5.1 "
    "jinja2 fsspec>=0.8.5",
}


def pins():
    lines = (line.partition("#")[0].strip() for line in (ROOT / "constraints.txt").read_text().splitlines())
    return dict(line.split("==") for line in lines if line)


def clashes(requirements):
    pinned = pins()
    return [str(r) for r in map(Requirement, requirements) if r.name in pinned and pinned[r.name] not in r.specifier]


def test_the_pins_suit_pypis_linux_wheel_of_torch_and_the_installed_one():
    assert pins()["torch"] in LINUX_WHEEL_REQUIRES, "record what the new wheel requires"
    assert clashes(LINUX_WHEEL_REQUIRES[pins()["torch"]].split()) == []
    if metadata.version("torch").partition("+")[0] == pins()["torch"]:
        assert clashes(metadata.requires("torch")) == []


def test_the_pins_lie_in_the_ranges_that_users_get():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
        assert clashes(requirements) == []
