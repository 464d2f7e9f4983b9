import inspect
import pickle
import subprocess
import sys

import mypy.api
import pytest

import nest_fast
from nest_fast import reference
from tests.commands import ENVIRONMENT, ROOT

TYPED_USE = """
import nest_fast as nest

def take(log: nest.Log, view: nest.LogView, tuple_: nest.WaveTuple, record: nest.Record, facts: nest.Facts) -> None:
    nest.summarize(log)

pipeline = nest.load_pipeline("pipeline.yaml")
machine = nest.Machine(pipeline)
take(nest.read_log("run.jsonl"), machine.settle(), machine.log[0], machine.log[0].payload, pipeline.read_facts("-"))
"""


def test_both_namespaces_have_the_same_names_and_signatures():
    assert nest_fast.__all__ == reference.__all__
    for name in nest_fast.__all__:
        ours, theirs = getattr(nest_fast, name), getattr(reference, name)
        if inspect.isroutine(ours) or name in ("Machine", "Session"):
            assert inspect.signature(ours) == inspect.signature(theirs), name


def test_every_public_name_pickles_by_name(nest):
    for name in nest.__all__:
        assert pickle.loads(pickle.dumps(getattr(nest, name))) == getattr(nest, name), name


def test_a_namespace_is_bound_to_its_own_core(nest, core):
    assert nest.Machine.core is core
    assert nest.Session.machine_class is nest.Machine
    assert isinstance(nest.Machine().log, nest.Log)
    with pytest.raises(AttributeError, match="has no attribute 'Maschine'"):
        nest.Maschine  # noqa: B018


def test_what_the_package_returns_has_the_types_that_it_exports(monkeypatch):
    monkeypatch.chdir(ROOT)
    report, _, status = mypy.api.run(["-c", TYPED_USE])
    assert status == 0, report


def test_importing_the_package_loads_no_core():
    script = "import sys, nest_fast.reference; print(*sorted(name for name in sys.modules if 'nest_fast' in name))"
    loaded = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert loaded.stdout.split() == ["nest_fast", "nest_fast.namespaces", "nest_fast.reference"]
