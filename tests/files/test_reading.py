import gzip
import io
import json
import threading
from codecs import BOM_UTF8

import pytest

from nest_fast.core_types import LineFormat
from nest_fast.errors import LogFormatError, UsageError
from nest_fast.io import blocks, reading
from tests.commands import fact, jsonl

FACTS = [fact("note", {"text": "é\u2028" * (number % 40)}, f"k{number % 7}") for number in range(300)]
LINES = jsonl({**each, "offset": offset} for offset, each in enumerate(FACTS)).splitlines(keepends=True)
LOG = b"".join(LINES)


@pytest.fixture(autouse=True, params=["one block", "tiny blocks on three threads"])
def block_size(request, monkeypatch):
    """The result never depends on buffers or threads."""
    if request.param != "one block":
        monkeypatch.setattr(blocks, "FIRST_BLOCK_BYTES", 8)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
        monkeypatch.setattr(reading, "HELPER_BYTES", 1)
        monkeypatch.setenv("NEST_FAST_THREADS", "3")
    threads = threading.active_count()
    yield
    assert threading.active_count() <= threads


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return save


class Dribble(io.RawIOBase):
    """A pipe that gives one byte a read."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:1])


SAVINGS = {
    "clean": LOG,
    "mark": BOM_UTF8 + LOG,
    "crlf": LOG.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + LOG.replace(b"\n", b"\n \t\n") + b"  ",
    "no last newline": LOG[:-1],
    "gzip": gzip.compress(BOM_UTF8 + LOG),
    "gzip in two members": gzip.compress(LOG[:1000]) + gzip.compress(LOG[1000:]),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_way_of_saving_a_log_reads_the_same(nest, saved, saving):
    for source in (saved(SAVINGS[saving]), io.BytesIO(SAVINGS[saving])):
        log = nest.read_log(source)
        assert [each.to_dict() for each in log] == [{**each, "offset": at} for at, each in enumerate(FACTS)]
        assert log.torn_tail == b""


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_short_reads_lose_nothing(core, encode):
    assert reading.read_facts(core, Dribble(encode(BOM_UTF8 + jsonl(FACTS[:9]))), LineFormat()) == FACTS[:9]


@pytest.mark.parametrize("content", [b"", BOM_UTF8, b"\n\r\n", gzip.compress(b"")])
def test_an_empty_file_is_an_empty_log(nest, saved, content):
    assert len(nest.read_log(saved(content))) == 0


@pytest.mark.parametrize("levels", [300, 100_000])
def test_a_last_line_far_too_deep_is_damage_and_not_a_cut(nest, saved, levels):
    with pytest.raises(nest.LogFormatError, match="nested deeper"):
        nest.read_log(saved(b'{"kind":' + b"[" * levels))


def test_a_log_cut_at_any_byte_is_a_prefix(nest, saved):
    lines = nest.read_log(saved(b"".join(LINES[:3]))).to_jsonl()
    for cut in range(len(lines)):
        log = nest.read_log(saved(lines[:cut]))
        assert log.to_jsonl() + log.torn_tail == lines[: cut + (lines[cut] == ord("\n"))]


def test_facts_have_no_torn_tail_and_a_line_of_prose_is_no_log(nest, core, saved):
    with pytest.raises(LogFormatError, match="line 2"):
        reading.read_facts(core, saved(jsonl(FACTS[:2])[:-5]), LineFormat())
    with pytest.raises(LogFormatError, match="line 1"):
        nest.read_log(saved(b"hello"))


def test_the_first_bad_line_is_reported_and_a_lenient_reading_lists_all(nest, core, saved):
    bad = (101, 102, 250)
    path = saved(b"".join(b"{oops\n" if number in bad else line for number, line in enumerate(LINES, 1)))
    with pytest.raises(LogFormatError) as error:
        nest.read_log(path)
    assert (error.value.file, error.value.line) == (str(path), 101)
    faults = []
    assert len(reading.read_log(core, path, faults=faults)) == 297
    assert tuple(fault.line for fault in faults) == bad


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_is_named(nest, saved, encoding):
    with pytest.raises(LogFormatError, match="save it as UTF-8"):
        nest.read_log(saved(LINES[0].decode().encode(encoding)))


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:-8] + bytes(8), lambda data: data[:2]])
def test_damaged_gzip_is_an_error(nest, saved, damage):
    with pytest.raises(LogFormatError, match="gzip"):
        nest.read_log(saved(damage(gzip.compress(LOG))))


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_the_limit_on_a_line_is_exact(nest, saved, monkeypatch, ending):
    monkeypatch.setattr(blocks, "MAX_LINE_BYTES", 1000)
    assert len(nest.read_log(saved(LINES[0] + LINES[1].rstrip().ljust(1000) + ending))) == 2
    with pytest.raises(LogFormatError, match="line 2: the line is longer"):
        nest.read_log(saved(LINES[0] + LINES[1].rstrip().ljust(1001) + ending))


def test_spans_and_pieces_cover_a_file_once_and_keep_its_line_numbers(core, saved):
    def read(path):
        spans = blocks.spans(str(path), 9000)
        assert len(spans) > 3
        pieces = reading.read_pieces(core, spans, LineFormat(), 2000)
        return [each for piece in pieces for each in piece]

    assert read(saved(BOM_UTF8 + jsonl(FACTS))) == FACTS
    with pytest.raises(LogFormatError, match="line 301"):
        read(saved(jsonl(FACTS) + b"{oops"))


def test_a_file_that_was_given_open_stays_open_and_must_be_binary(nest, saved):
    with open(saved(LOG), "rb") as binary, open(saved(LOG)) as text:
        assert len(nest.read_log(binary)) == 300 and not binary.closed
        with pytest.raises(TypeError, match="binary mode"):
            nest.read_log(text)


def test_bad_lines_go_to_a_rejects_file_once_however_often_they_are_read(core, tmp_path):
    source, rejects = tmp_path / "events.jsonl", tmp_path / "rejects.jsonl"
    good = jsonl(FACTS[:1])
    source.write_bytes(good + b"\xff damage\r\n" + good * 2000 + b'{"kind":')
    for _ in range(2):
        assert len(reading.read_facts(core, source, LineFormat(), rejects=rejects)) == 2001
        kept = [json.loads(line) for line in rejects.read_text().splitlines()]
        assert [(each["file"], each["line"], each["text"]) for each in kept] == [
            (str(source), 2, "\\xff damage"),
            (str(source), 2003, '{"kind":'),
        ]
    assert "not UTF-8" in kept[0]["cause"]
    before = source.read_bytes()
    with pytest.raises(UsageError, match="something other than rejects"):
        reading.read_facts(core, source, LineFormat(), rejects=source)
    assert source.read_bytes() == before


def test_each_source_may_have_its_own_format(core):
    rows = reading.Formatted(io.BytesIO(b'{"id":1}\n{}\n{"id":2}'), LineFormat(fact_type="row", key_fields=(("id",),)))
    counts, rejects = [], []
    sources = [rows, io.BytesIO(jsonl(FACTS[:3]))]
    facts = reading.read_facts(core, sources, LineFormat(), rejects=rejects.append, counts=counts)
    assert facts == [fact("row", {"id": 1}, "1"), fact("row", {"id": 2}, "2"), *FACTS[:3]]
    assert ([count for _, count in counts], [each.line for each in rejects]) == ([2, 3], [2])


def test_sources_by_input_take_its_key_time_and_field(nest, tmp_path):
    inputs = [
        {"id": "invoice", "writes": "invoice.sent", "field": "invoice", "key": ["shop", "no"], "time": "sent"},
        {"id": "payment", "writes": "payment.made"},
    ]
    collect = [{"as": "invoice", "match": "invoice.sent", "reduce": "latest"}]
    knot = {"id": "k", "strategy": "deterministic", "wind": {"collect": collect}, "condition": "invoice != null"}
    pipeline = nest.load_pipeline({"pipeline": "p", "inputs": inputs, "knots": [knot]})
    invoice, payment = {"shop": "007", "no": 17, "sent": 2}, {"ref": "r"}
    for name, record in (("invoice", invoice), ("payment", payment)):
        (tmp_path / name).write_text(json.dumps(record))
    sources = {"invoice": tmp_path / "invoice", "payment": [tmp_path / "payment"]}
    assert pipeline.read_facts(sources, key_field="ref", time_format="s") == [
        nest.fact("invoice.sent", {"invoice": invoice}, '["007","17"]', at=2000),
        nest.fact("payment.made", payment, "r"),
    ]
    with pytest.raises(nest.UsageError, match="need a key"):
        pipeline.read_facts(sources)
