"""What the primitives of either core hand to the code above them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

KINDS = ("sys.knot.defined", "sys.descriptor.defined", "sys.knot.ready", "domain.fact")
NO_TIME = -(1 << 63)  # in the `at` column; as a NumPy datetime it is NaT
COLUMN_TYPES = {
    "offset": "int64",
    "kind": "uint8",
    "key": "int32",
    "fact_type": "int32",
    "wire_bytes": "int64",
    "knot": "int32",
    "bind": "int32",
    "uid": "int32",
    "at": "int64",
}


# What the rules of knots have met. Those of several machines can be added. By what, a knot's id and a rule's number:
#   "wound": facts that the rule took; "lacking": those of them without its field;
#   "unidentified": facts that it passed over for want of its `distinct`; "overwritten": values that `latest` replaced.
# By what, a fact type and the field of a `where`:
#   "seen": 1 once a fact has had the field; "missed": the facts before that one.
RuleCounts = Counter[tuple[str, str, int | str]]


class Columns(dict[str, "NDArray[Any]"]):
    """NumPy arrays by name. A column of text holds codes into `labels[name]`, and -1 for none."""

    def __init__(self) -> None:
        super().__init__()
        self.labels: dict[str, Sequence[str]] = {}


class OpenState(NamedTuple):
    """What one knot or bind holds for one key."""

    state: str  # "waiting", "stalled", "open_rendezvous", "absorbed", "failed", "late" or "late_answer"
    unit: str  # the id of the knot or bind; the fact type of what came late
    key: str | None
    since: int  # offset of the tuple that opened the episode or rendezvous, or was first absorbed
    lacks: tuple[str, ...]  # slots that the condition needs, or scope names that are still empty
    reason: str  # "condition", "grade", "in_flight", "failed" or "budget" for a clew; what a fault dropped; else ""
    times: int  # readiness tuples absorbed, faults, or late facts; else 1
    deadline: int | None = None  # when a clew will expire


# Of one key: a survey's entries and its failed requests, its unanswered intentions' offsets, and whether it is closed.
KeyState = tuple[list[OpenState], Sequence[int], bool]


class Survey(NamedTuple):
    """What is open in a topology. The counts are whole even when `entries` is cut short."""

    waiting: int
    stalled: int
    open_rendezvous: int
    absorbed: int  # readiness tuples, not keys
    dormant: list[str]  # operator binds that nothing has woken, in order of first registration
    uncollected: int  # `service.failed` facts that no knot accepted
    entries: list[OpenState]  # ordered by `since`, then `unit`, then `state`
    failed: int = 0  # keys with a `nest.failed` fact
    deadlines: int = 0  # that are pending
    overdue: int = 0  # of those, the ones no later than the latest time on the log
    next_deadline: int | None = None
    closed: int = 0  # keys
    late: int = 0  # facts from outside that came after their key was closed
    late_answers: int = 0  # answers that did; a failure among them is also `uncollected`


class OpenGroup(NamedTuple):
    """All the open states that differ only in their key, the oldest first, with no Python object for each."""

    state: str
    unit: str
    lacks: tuple[str, ...]
    reason: str
    since: Sequence[int]  # of each, as an `array("q")`; the tuple at that offset has its key
    times: Sequence[int]  # likewise
    deadlines: Sequence[int]  # likewise, with NO_TIME for none
    holdings: list[Any]  # if they were asked for: the understanding or the scope of each, so far

    def deadline_of(self, index: int) -> int | None:
        return None if self.deadlines[index] == NO_TIME else self.deadlines[index]


class WoundFact(NamedTuple):
    """A fact that a knot took."""

    offset: int
    knot: str
    since: int  # the offset that opened its episode
    is_ready: bool  # it made a local clew ready


class Counters(NamedTuple):
    """What an engine counts as tuples pass."""

    tuples: int
    unanswered: int  # intentions with no terminal answer
    types: dict[str, int]  # facts, in order of first appearance
    only_key: str | None  # if the log has exactly one besides the null key

    @property
    def failures(self) -> int:
        return sum(count for fact_type, count in self.types.items() if fact_type.endswith(".failed"))


# One run of a table of keys: its bytes, the power of two of its buckets, and the salt of their checksums.
Run: TypeAlias = "tuple[bytes | memoryview, int, int]"


class Correlation(NamedTuple):
    """Every intention of a log, joined to its terminal answer (ruling 17)."""

    intentions: Sequence[int]  # offsets, ascending, as an `array("q")`
    terminals: Sequence[int]  # for each, the offset where its answer begins, or -1; an `array("q")`
    unanswered: Sequence[int]  # offsets, as an `array("q")`, since every intention may be one
    # (offset, code, offset of the intention concerned or -1), ascending. The codes are
    # "uid_reused", "no_intention", "second_answer", "wrong_key", "no_uid" and "malformed_response".
    faults: list[tuple[int, str, int]]


class LineFault(NamedTuple):
    """A line that breaks the format. `line` counts from 0 within the block that was parsed."""

    line: int
    position: int  # where the log stopped when the line was met
    offset: int | None  # the offset that the line states, if it states one
    cause: str
    kept: bool  # only its offset is wrong, so the tuple is in the log, at `position`


class LineFormat(NamedTuple):
    """What the lines of a file hold."""

    stamped: bool = False  # tuples with offsets; otherwise facts to be fed
    declared: frozenset[str] | None = None  # the only fact types taken; None takes any
    skip_undeclared: bool = False
    needs_time: bool = False  # refuse a fact that has none
    # With one of the next two, each line is a plain record, not an emission. A field is the path to a member.
    type_field: tuple[str, ...] | None = None
    fact_type: str | None = None  # of every record
    key_fields: tuple[tuple[str, ...], ...] = ()  # with none, the key is null
    time_field: tuple[str, ...] | None = None
    time_format: str | None = None
    data_field: str | None = None  # the member of `data` that holds the record; None if the record is the data
    # For CSV, whose cells are otherwise read by their look.
    decimal: str | None = None  # "." or ","
    text_fields: tuple[str, ...] = ()  # columns that stay as they are written

    @property
    def has_records(self) -> bool:
        return self.type_field is not None or self.fact_type is not None


class BlockReport(NamedTuple):
    """What became of one block of lines."""

    lines: int  # newline bytes in the block
    faults: list[LineFault]
    skipped: dict[str, int]  # undeclared fact types passed over
