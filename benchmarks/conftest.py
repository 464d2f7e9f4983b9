from compileall import compile_dir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import nest_fast

from .harness import SIZES, Bench
from .places import TMPFS


def pytest_addoption(parser):
    parser.addoption("--size", choices=SIZES, default="usual", help="how much input the benchmarks get")
    parser.addoption("--rounds", type=int, default=3, help="how many rounds to take the best of")


def pytest_configure(config):
    config.addinivalue_line("markers", "target: a benchmark that runs by default")
    config.addinivalue_line("markers", "ten_million: a benchmark that only `--ten-million` runs")


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """Start-up is timed with the package compiled, as pip leaves it, even under PYTHONDONTWRITEBYTECODE."""
    compile_dir(Path(nest_fast.__file__).parent, quiet=2)


@pytest.fixture
def bench(benchmark, request):
    with TemporaryDirectory(prefix="nest-fast-", dir=TMPFS) as folder:
        yield Bench(benchmark, request.node, Path(folder))
    benchmark.skipped = True  # only copies of it are used, which is no cause for its warning
