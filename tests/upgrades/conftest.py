import pytest

from tests.upgrades.figures import Shop


@pytest.fixture
def shop(nest, tmp_path):
    return Shop(nest, tmp_path / "run.jsonl")
