"""Random pipelines, through every entrance, against a world that fails. NEST_SIMULATION_SEEDS says how many."""

import json
import os
import subprocess
import sys

import pytest

from tests.commands import ENVIRONMENT
from tests.simulation.scenarios import ENTRANCES
from tests.simulation.simulator import MISHAPS

SEEDS = int(os.environ.get("NEST_SIMULATION_SEEDS", "42"))


@pytest.mark.timeout(10 * SEEDS)
def test_each_healthy_key_has_the_history_of_a_clean_run_and_no_effect_is_repeated_unasked():
    """In a process of its own, which has no threads and so can fork."""
    command = [sys.executable, "-m", "tests.simulation", "0", str(SEEDS)]
    ended = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    counts = json.loads(ended.stdout)
    drawn = [*ENTRANCES, *MISHAPS, "faults", "repeats", "retried", "segments", "upgrades", "checkpoints", "archives"]
    assert [each for each in drawn if not counts.get(each)] == []
    assert counts["histories"] > 2 * SEEDS
