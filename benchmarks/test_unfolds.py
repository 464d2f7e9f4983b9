"""Unfolds."""

import os
import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from . import events, pipelines
from .figures import Figure
from .peers import first_reference
from .places import SCHEMAS
from .workloads import Workload

FIRST_VERSION = "f3d6685"


def options(nest):
    return {"controllers": first_reference.planner(nest), "integrator": nest.demo_integrator}


def unfold_of_three():
    """Each sown knot asks about its own item, so no two records are the same."""
    document = pipelines.unfolding()
    document["descriptors"][0]["service"]["emit"]["unfold"]["knot"]["condition"]["questions"] = ["{item}"]
    return Workload("unfold_of_three", document, events.readings(), 2000, options, sample=200)


def unpack_first_version(folder):
    """Whether this checkout has it."""
    archive = folder / "first.tar"
    command = ["git", "archive", "--output", archive, FIRST_VERSION, "nest_fast"]
    if not shutil.which("git") or subprocess.run(command, cwd=SCHEMAS.parent.parent, capture_output=True).returncode:
        return False
    shutil.unpack_archive(archive, folder)
    return True


@pytest.mark.target
def test_an_unfold_of_three(bench):
    workload, seconds = unfold_of_three(), None
    ours, _ = bench.feed("nest_fast", bench.input(workload))
    sample, out = bench.input(workload, workload.sample), bench.folder / "first.jsonl"
    if unpack_first_version(bench.folder):
        shutil.copy(SCHEMAS / "plan.json", bench.folder)
        document = bench.folder / "pipeline.yaml"
        YAML().dump(workload.document, document)
        command = [sys.executable, first_reference.__file__, document, sample.path, out, str(bench.rounds)]
        seconds = float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(bench.folder)}))
        assert out.read_bytes() == sample.log().to_jsonl()
    theirs = Figure(f"the reference of 0.1 (first {sample.count:,})", seconds and seconds / sample.count, per="fact")
    bench.speed("an unfold of three items", ours, theirs, at_least=10)
