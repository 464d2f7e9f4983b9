import gzip
import json
import os
import subprocess
import sys

import pytest

from nest_fast.errors import LogFormatError
from nest_fast.readings.stream import LogStream
from nest_fast.rules.envelope import fact
from nest_fast.store.stored import StoredLog
from tests.readings.logs import MARKUP, command, lines_of, shop, written


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("nest_fast.io.blocks.FIRST_BLOCK_BYTES", 300)
    monkeypatch.setattr("nest_fast.io.blocks.BLOCK_BYTES", 300)


@pytest.mark.parametrize(
    ("options", "choose"),
    [
        ([], lambda log: log),
        (["--key", "failed"], lambda log: log.select(key="failed")),
        (["--null-key"], lambda log: log[:6]),
        (["--type", "paid", "--type", "left"], lambda log: log.select(fact_type=["paid", "left"])),
        (["--type", "sys.knot.ready"], lambda log: log.select(kind="sys.knot.ready")),
        (["--kind", "sys.knot.ready", "--limit", 3], lambda log: log.select(kind="sys.knot.ready")[:3]),
        (["--from", 9, "--to", 21], lambda log: log[9:22]),
        (["--to", 4, "--follow"], lambda log: log[:5]),
        (["--from", 1000], lambda log: log[:0]),
        (["--limit", 0], lambda log: log[:0]),
    ],
)
def test_filters(core, core_name, tmp_path, capsys, options, choose):
    log = shop(core)
    status, out, err = command(capsys, core_name, "show", written(tmp_path, log), *options)
    assert (status, out, err) == (0, choose(log).to_jsonl().decode(), "")


def test_a_kind_among_several_types_is_refused_and_not_dropped(core_name, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(capsys, core_name, "show", written(tmp_path, []), "--type", "paid", "--type", "sys.knot.ready")
    assert "sys.knot.ready is a kind" in capsys.readouterr().err


def test_an_untidy_file_shows_as_a_clean_one(core, core_name, tmp_path, capsys):
    log = shop(core)
    lines = [json.dumps(dict(reversed(tuple_.to_dict().items()))) for tuple_ in log]
    path = tmp_path / "run.jsonl.gz"
    path.write_bytes(gzip.compress(("\ufeff" + "\r\n\r\n".join(lines)).encode()))
    assert command(capsys, core_name, "show", path, "--follow")[1] == log.to_jsonl().decode()


@pytest.mark.parametrize("damage", ["garbage\n", lines_of([fact("x")], start=99), "\n" + lines_of([fact("x")])])
def test_damage_on_any_line_comes_after_the_lines_before_it_and_as_read_log_has_it(
    nest, core_name, tmp_path, capsys, damage
):
    for before in range(1, 9):
        path = written(tmp_path, lines_of([fact("x")] * before) + damage + lines_of([fact("x")], start=before + 1))
        with pytest.raises(LogFormatError) as refusal:
            nest.read_log(path)
        status, out, err = command(capsys, core_name, "show", path)
        assert (status, len(out.splitlines()), err) == (1, before, f"nest-fast: {refusal.value}\n")


def test_following_waits_for_a_line_to_be_whole_and_survives_its_repair(core, tmp_path):
    lines = [line.encode() for line in lines_of([fact("x", {"n": n}) for n in range(4)]).splitlines(keepends=True)]
    path = tmp_path / "run.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + lines[0] + b'{"kind":"torn by a crash')
    stream = LogStream(core, StoredLog(core, path), lambda tuples: tuples, slice(0, None))
    offsets = (json.loads(line)["offset"] for block in stream.follow() for line in block)
    assert next(offsets) == 0
    with path.open("r+b", buffering=0) as file:
        file.seek(3 + len(lines[0]))
        file.write(lines[1] + lines[2][:-1])
        assert (next(offsets), next(offsets)) == (1, 2)
        file.write(b"\n" + lines[3])
        assert next(offsets) == 3
        file.truncate(10)
    with pytest.raises(LogFormatError, match="cut or replaced"):
        next(offsets)


def test_follow_prints_each_tuple_as_it_comes(core_name, tmp_path):
    path = written(tmp_path, [fact("first")])
    arguments = ["show", str(path), "--follow", "--limit", "2", "--engine", core_name]
    with subprocess.Popen([sys.executable, "-m", "nest_fast", *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert b'"first"' in process.stdout.readline()
            with path.open("a") as file:
                file.write(lines_of([fact("second")], start=1))
            assert b'"second"' in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 0


def test_a_terminal_gets_the_same_json_with_no_control_character(core_name, tmp_path):
    path = written(tmp_path, [fact("x", {"text": MARKUP})])
    screen, terminal = os.openpty()
    with open(screen, "rb") as shown, open(terminal, "wb"):
        arguments = [sys.executable, "-m", "nest_fast", "show", path, "--engine", core_name]
        subprocess.run(arguments, stdout=terminal, check=True)
        line = shown.readline().decode().strip()
    assert line.isprintable()
    assert json.loads(line)["payload"]["data"]["text"] == MARKUP
