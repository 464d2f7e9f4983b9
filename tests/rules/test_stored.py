"""What version 0.1 stored keeps its meaning."""

import shutil
from pathlib import Path

from tests.core.builders import understandings

DOTTED = Path(__file__).with_name("dotted-0.1")


def test_a_log_with_dotted_fields_resumes_under_its_own_records(nest, tmp_path):
    pipeline = nest.load_pipeline(DOTTED)
    order = pipeline.facts({"order": {"total": 1}}, key="b")
    with nest.Machine.resume(shutil.copy(DOTTED / "run.jsonl", tmp_path), pipeline) as machine:
        assert understandings(machine.settle(order)) == [{"order": {"value": {"total": 1}}}]
    assert (tmp_path / "run.jsonl").read_bytes().startswith((DOTTED / "run.jsonl").read_bytes())
    assert understandings(nest.Machine(pipeline).settle(order)) == []


def test_its_fingerprint_is_the_same(nest):
    assert nest.load_pipeline(DOTTED).fingerprint == "fe95761f506b40dc186185b6ff7f1ca6a38f801c66ed7979dd338d5493d37e4d"
