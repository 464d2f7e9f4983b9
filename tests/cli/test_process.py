"""What only a whole process shows: pipes, signals, terminals and imports."""

import gzip
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from nest_fast.cli.main import COMMANDS, main
from tests.commands import ENVIRONMENT, FIRST_DAY, FLIGHTS, ROOT, calls, records, start, wait_until, write_jobs

JOBS = ("jobs.yaml", "--functions", "jobs.py", "--facts", "jobs.jsonl")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_every_help_has_an_example(capsys, command):
    with pytest.raises(SystemExit) as exit_:
        main([*command, "--help"])
    assert exit_.value.code == 0
    assert " ".join(["nest-fast", *command]) in capsys.readouterr().out.partition("example:")[2]


@pytest.mark.parametrize("arguments", [[], ["frobnicate"], ["--engine", "reference", "demo"], ["run"]])
def test_bad_usage_exits_2(capsys, arguments):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == 2 and "usage:" in capsys.readouterr().err


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_facts_come_through_a_pipe(core_name, encode):
    process = start("run", FLIGHTS, "--facts", "-", "--engine", core_name, stdin=subprocess.PIPE)
    out, _ = process.communicate(encode(FIRST_DAY.read_bytes()))
    assert (process.returncode, out.count(b"\n")) == (0, 4175)


def test_a_closed_pipe_ends_quietly(core_name):
    with start("run", FLIGHTS, "--facts", FIRST_DAY, "--engine", core_name) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    "command", [("run", FLIGHTS, "--facts", "-"), ("batch", FLIGHTS, "--facts", FIRST_DAY, "--out", "runs")]
)
def test_closed_standard_streams_are_the_null_device(tmp_path, command):
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", sys.executable, "-m", "nest_fast"]
    assert subprocess.run([*closing, *command], cwd=tmp_path, env=ENVIRONMENT).returncode == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_output_is_an_error():
    with open("/dev/full", "wb") as full:
        process = start("demo", stdout=full)
    assert (process.communicate()[1], process.returncode) == (b"nest-fast: No space left on device\n", 1)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize(
    ("command", "again"), [(("run", "--out", "run.jsonl"), ["--resume"]), (("batch", "--out", "runs"), [])]
)
def test_a_stopped_command_is_finished_with_no_effect_repeated(tmp_path, command, again, stop, status):
    write_jobs(tmp_path, 5)
    (tmp_path / "trap-2").write_text("hang")
    process = start(*command, *JOBS, cwd=tmp_path)
    wait_until(lambda: not (tmp_path / "trap-2").exists())
    process.send_signal(stop)
    _, err = process.communicate()  # which ends only when no worker holds the pipe
    assert process.returncode == status and b"Traceback" not in err

    process = start(*command, *JOBS, *again, cwd=tmp_path)
    _, err = process.communicate()
    assert (process.returncode, calls(tmp_path)) == (0, [0, 1, 2, 3, 4])
    assert b"1 intention left unanswered" in err


def test_a_long_run_shows_progress_on_a_terminal_only(tmp_path):
    write_jobs(tmp_path, 3)
    (tmp_path / "jobs.py").write_text("import time\ndef work(scope):\n    time.sleep(0.3)\n    return {}\n")
    screen, terminal = pty.openpty()
    process = start("run", *JOBS, cwd=tmp_path, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends a terminal with EIO
        while chunk := file.read(4096):
            shown += chunk
    out, _ = process.communicate()
    assert b"facts" in shown and b"%" in shown
    assert len(records(out)) == 14
    assert b"%" not in start("run", *JOBS, cwd=tmp_path).communicate()[1]


def test_a_plain_run_imports_nothing_heavy(tmp_path):
    script = "import sys; from nest_fast.cli.main import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "run", FLIGHTS, "--facts", FIRST_DAY, "--out", tmp_path / "run.jsonl"]
    modules = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout.split()
    heavy = {"asyncio", "concurrent.futures", "dataclasses", "jsonschema_rs", "logging", "loky", "numpy", "rich"}
    assert not heavy.intersection(modules)


def test_a_missing_extension_says_how_to_build_it_and_the_reference_needs_none(tmp_path):
    shutil.copytree(ROOT / "nest_fast", tmp_path / "nest_fast", ignore=shutil.ignore_patterns("*.so"))

    def demo(*options):
        command = [sys.executable, "-m", "nest_fast", "demo", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = demo()
    assert (refused.returncode, refused.stdout) == (1, "")
    assert all(words in refused.stderr for words in ("make build", "shadows", str(Path(tmp_path, "nest_fast"))))
    assert len(demo("--engine", "reference").stdout.splitlines()) == 6


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("--facts - --out e --overwrite < e", "is an input"),
        ("--facts /dev/stdin --results flight.arrived --results-out e --overwrite < e", "is an input"),
        ("--facts e --out hard-link --overwrite", "is an input"),
        ("--facts e >> e", "standard output is an input"),
        ("--facts e --rejects soft-link", "is an input"),
        ("--facts e --results flight.arrived --results-out /dev/fd/3 3>> e", "is an input"),
        ("--out e --overwrite --results flight.arrived >> e", "where standard output goes"),
        ("--out run.jsonl --results flight.arrived --results-out run.jsonl.sources", "same place"),
        ("--out /dev/fd/1 --results flight.arrived --results-out -", "same place"),
    ],
)
def test_no_spelling_lets_an_output_land_on_an_input_or_another_output(tmp_path, line, refusal):
    shutil.copy(FIRST_DAY, tmp_path / "e")
    os.link(tmp_path / "e", tmp_path / "hard-link")
    os.symlink("e", tmp_path / "soft-link")
    ended = shell(line, tmp_path)
    assert ended.returncode and refusal in ended.stderr
    assert (tmp_path / "e").read_bytes() == FIRST_DAY.read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "--results flight.arrived --results-out /dev/stderr --overwrite 2>> f",
        "--results flight.arrived --results-out link-to-stderr 2>> f",
        "--results flight.arrived --results-out /dev/fd/3 --overwrite 3>> f",
        "--out /dev/stderr --overwrite 2>> f",
    ],
)
def test_a_descriptor_is_written_to_and_never_replaced(tmp_path, line):
    (tmp_path / "f").write_text("earlier\n")
    os.symlink("/dev/stderr", tmp_path / "link-to-stderr")
    assert shell(f"--arrived late {line}", tmp_path).returncode == 0
    assert (tmp_path / "f").read_text().startswith("earlier\n") and '"late"' in (tmp_path / "f").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f", "link-to-stderr"]


def shell(line, folder):
    command = ["sh", "-c", f'exec "$@" {line}', "sh", sys.executable, "-m", "nest_fast", "run", FLIGHTS]
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
