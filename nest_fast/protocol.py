"""The contract that both cores satisfy, and all that the code above them may rely on.

Import this module under `TYPE_CHECKING` only.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from os import PathLike
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar, overload, runtime_checkable

from .core_types import (
    BlockReport,
    Columns,
    Correlation,
    Counters,
    KeyState,
    LineFormat,
    OpenGroup,
    RuleCounts,
    Run,
    Survey,
    WoundFact,
)
from .errors import Defect

if TYPE_CHECKING:
    import pyarrow as pa

    from .rules.cells import TableLayout
    from .rules.shapes import Shape
    from .rules.upgrades import Declaration, Holding

Emission: TypeAlias = "Mapping[str, Any] | Record"
StrPath = str | PathLike[str]
SomeRows = TypeVar("SomeRows", bound="Rows[Any]")
Item_co = TypeVar("Item_co", covariant=True)


@runtime_checkable
class Record(Protocol):
    """A read-only JSON object, and a `Mapping`. Its objects and arrays are handles too, and it equals a plain dict."""

    def __getitem__(self, name: str, /) -> Any: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __contains__(self, name: object, /) -> bool: ...
    @overload
    def get(self, name: str, /) -> Any: ...
    @overload
    def get(self, name: str, default: Any, /) -> Any: ...
    def keys(self) -> KeysView[str]: ...
    def values(self) -> ValuesView[Any]: ...
    def items(self) -> ItemsView[str, Any]: ...
    def to_dict(self) -> dict[str, Any]:
        """A deep copy in plain values."""

    def to_json(self) -> bytes:
        """The wire spelling."""


@runtime_checkable
class WaveTuple(Protocol):
    """One committed tuple."""

    @property
    def offset(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def key(self) -> str | None: ...
    @property
    def payload(self) -> Record: ...
    @property
    def fact_type(self) -> str | None:
        """`payload["factType"]` of a fact; None for other kinds."""

    @property
    def data(self) -> Record | None:
        """`payload["data"]` of a fact; None for other kinds."""

    @property
    def at(self) -> int | None:
        """A fact's time, in milliseconds since 1970 UTC; None if it has none."""

    @property
    def wire_size(self) -> int:
        """The bytes of its line, newline included, found without spelling it out."""

    def to_dict(self) -> dict[str, Any]: ...
    def to_json(self) -> bytes:
        """Its line, without the newline."""

    def reply(self, fact_type: str, members: Mapping[str, Any]) -> Record:
        """The emission of a fact on this intention's key, whose data is its owner and uid and then `members`."""


class Rows(Protocol[Item_co]):
    """An immutable `Sequence` of tuples or emissions. It equals any list or view of equal items."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item_co]: ...
    @overload
    def __getitem__(self, index: int) -> Item_co: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @property
    def wire_size(self) -> int:
        """The bytes of all its lines, found without spelling them out."""

    def select(
        self,
        *,
        kind: str | Collection[str] | None = None,
        fact_type: str | Collection[str] | None = None,
        key: str | Collection[str | None] | EllipsisType | None = ...,
    ) -> Self:
        """The items that pass every filter given. Each takes one value or several; `key=None` is the null key."""

    def count_types(self) -> dict[str, int]:
        """Facts by type, in order of first appearance."""

    def split(self, max_bytes: int) -> list[Self]:
        """Consecutive parts, each as long as fits in `max_bytes` of lines, and at least one item."""

    def spell_into(self, buffer: bytearray) -> int:
        """Put the lines at the start of `buffer`, which grows if it must, and return their length."""

    def to_jsonl(self) -> bytes: ...


@runtime_checkable
class LogView(Rows[WaveTuple], Protocol):
    """Some tuples of a log, fixed when the view was made."""

    def columns(self, *names: str) -> Columns:
        """The named columns, or all. Key codes hold across a log; others follow first appearance here."""

    def latest_fact(self) -> WaveTuple | None:
        """The first to have the latest time; None if no fact has a time."""

    def tabulator(self, shape: Shape) -> Tabulator: ...
    def to_arrow(self) -> pa.Table:
        """A PyArrow table with `key`, `offset`, `at` if there is one, and the leaves of `data`."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write a new file of the kind that its name says: JSON Lines, unless it says otherwise."""


class Tabulator(Protocol):
    """Makes Arrow arrays of one shape. Each thread takes one of its own."""

    def widened(self, view: LogView) -> Shape:
        """Its shape, with room for these tuples too."""

    def array(self, view: LogView) -> pa.StructArray | None:
        """The tuples as an Arrow array of structs; or None, if they do not fit the shape."""


@runtime_checkable
class Log(LogView, Protocol):
    """The whole log, which grows while its machine runs. Slices and selections are `LogView`s.

    `log[n]` and `log[a:b]` go by offset. A slice leaves out what is before `start`, as it does what is past `stop`.
    """

    @property
    def start(self) -> int:
        """The first offset."""

    @property
    def stop(self) -> int:
        """The offset that the next tuple will have."""

    @property
    def nbytes(self) -> int:
        """Bytes in use: values, index and keys."""

    @property
    def torn_tail(self) -> bytes:
        """The unfinished last line that `read_log` left out, if there was one."""

    def take(self, offsets: Iterable[int]) -> LogView:
        """The tuples at these offsets, in this order. An array of 64-bit integers costs no Python object each."""

    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        """Replay the log through its own topology. `limit` bounds the entries of each state."""

    def inspect(
        self, *, key: str | EllipsisType | None = ..., limit: int | None = None, holdings: bool = False
    ) -> tuple[Survey, list[OpenGroup]]:
        """A survey, and from the same replay all that it counts, in groups, the oldest first."""

    def holdings(self) -> list[Holding]:
        """What each definition of a unit holds, from a replay. An earlier one that holds nothing is left out."""

    def wound_facts(self, offsets: Iterable[int]) -> list[WoundFact]:
        """Replay only the tuples at these offsets, and list each fact that a bundled knot winds."""

    def correlate(self, *, faults: bool = True, limit: int | None = None, pairs: bool = True) -> Correlation:
        """Join each intention to its terminal answer. `limit` bounds the faults listed.

        Without `pairs`, `intentions` and `terminals` are left empty, and take no memory.
        """


@runtime_checkable
class Facts(Rows[Record], Protocol):
    """Checked emissions with no Python object each, for `run`, `settle` and `feed`."""

    @property
    def skipped(self) -> dict[str, int]:
        """How many lines of each undeclared type were passed over."""

    @property
    def latest_time(self) -> int | None:
        """None if no fact has a time."""

    def in_time_order(self) -> Self:
        """Ties keep their order. A fact with no time counts as having the latest of those before it on its key."""

    def partition(self, count: int) -> list[Self]:
        """Split by key: with h the 64-bit FNV-1a of its wire spelling, `(h ^ h >> 32) % count`."""

    def by_key(self) -> dict[str | None, Self]:
        """The facts of each key, in order of first appearance."""


class Parser(Protocol):
    """Turns blocks of lines into rows of its `Loader`. Each thread takes one of its own."""

    def parse(self, block: bytes | bytearray | memoryview) -> None:
        """Check whole lines, of which the last may lack its newline. Parsers may do this at once."""

    def parse_rows(self, batch: pa.RecordBatch, layout: TableLayout) -> None:
        """As `parse`, for an Arrow batch of plain records. Its rows count as lines."""

    def commit(self) -> BlockReport:
        """Append what `parse` just took. Commits go one at a time, in the order of the blocks."""


class Loader(Protocol):
    """Builds one `Log` or one `Facts` from lines."""

    @property
    def stop(self) -> int:
        """The offset that the next line will have."""

    def parser(self, line_format: LineFormat | None = None) -> Parser:
        """Sources of facts may each have a format of their own."""

    def log(self, torn_tail: bytes = b"") -> Log: ...
    def facts(self) -> Facts: ...


class Processor(Protocol):
    def apply(self, tuple_: WaveTuple, /) -> Iterable[Emission] | None: ...


class KnotExecutor(Protocol):
    """One clew of a strategy written in Python (Volume 05 §1). It may also have `save()` and `restore(state)`."""

    def matches(self, fact: WaveTuple, /) -> bool: ...
    def wind(self, fact: WaveTuple, /) -> Iterable[Emission] | None: ...
    def test(self) -> bool: ...
    def understanding(self) -> Any: ...
    def reset(self) -> None: ...


ProcessorLike = Processor | Callable[[WaveTuple], Iterable[Emission] | None]
Strategy = Callable[[str, Any], KnotExecutor]  # (knot id, config) -> a fresh clew
Integrator = Callable[[list[str]], Mapping[str, Any]]  # slot texts -> {"state", "grade"}


class Programme(Protocol):
    """A pipeline's records, compiled once and shared by its engines."""


class Claim(Protocol):
    """A swept tuple of a claimed type, and where in its wave it stands."""

    @property
    def tuple(self) -> WaveTuple: ...
    @property
    def dropped(self) -> bool:
        """Its wave has since been stopped as a runaway, so it should not be discharged."""

    def miscorrelation(self, answer: list[Any]) -> str | None:
        """Why `answer` is not an answer to this tuple, or None."""


class Feed(Protocol):
    """Checked facts, of which `remaining` are not yet committed."""

    @property
    def remaining(self) -> int: ...
    def rest(self) -> Sequence[Record]:
        """Those, each key's in order. The steps of a time are none."""

    def hold(self, key: str | None) -> None:
        """Let this key's facts wait, in order, while others go ahead. Holding it again changes nothing."""

    def release(self, key: str | None) -> None:
        """Let its facts go, before any that the feed has not reached."""


class Seeds(Protocol):
    """The checked seeds of one call, of which `remaining` are not yet committed."""

    @property
    def remaining(self) -> int: ...


class KeyTable(Protocol):
    """The states of the keys at rest, in runs that never change."""

    def buckets(
        self, bits: int, salt: int, first: int, stop: int, position: int, is_whole: bool
    ) -> tuple[bytes, bytes, int]:
        """Some buckets of one run that stands for all these: their directory, their entries, and how many those are.

        `position` counts the bytes of the entries before them. `is_whole` says that there is no older run to overrule.
        Damage raises BadCheckpoint. It is safe beside an engine that uses another table of the same runs.
        """


class Engine(Protocol):
    """The propagation loop, the topology and the membrane's cursor over one log.

    A call made while another runs is a `UsageError`. A call that finds an interrupted run finishes
    it first. A fault in propagation is not raised: it is committed as `nest.failed`, and added to `faults`.
    Only exhausted memory, or Ctrl-C inside a unit, stops the engine; each call that would commit is then a `Defect`.
    """

    # When set to a list, it gains (start, stop) for each batch of two or more seeds or answers,
    # before that batch is visible in the log.
    batches: list[tuple[int, int]] | None

    @property
    def log(self) -> Log: ...
    @property
    def quiescent(self) -> bool: ...
    @property
    def faults(self) -> list[Defect]:
        """One for each new `nest.failed`, with its `key` and `offset`. The caller empties the list."""

    @property
    def stopped(self) -> BaseException | None: ...
    @property
    def pending(self) -> int:
        """Tuples of a claimed type that `next_claim` has not yet handed out. Some but the first may be dropped."""

    @property
    def has_deadlines(self) -> bool:
        """A knot with `expire` has been registered, so keys keep their time and inputs need one."""

    @property
    def can_checkpoint(self) -> bool:
        """It has not stopped, and every strategy in Python has `save` and `restore`. Processors are the caller's."""

    def run(self, seeds: Iterable[Emission], at: int | None = None) -> LogView:
        """Append all the seeds or none, propagate to quiescence, and return what was committed.

        Facts with no time get `at`. Where a deadline may fall before or among them, this is `run_part` until done.
        """

    def stage_run(self, seeds: Iterable[Emission], at: int | None = None) -> Seeds:
        """Check all the seeds and commit none, for a caller who settles between the parts."""

    def run_part(self, seeds: Seeds) -> None:
        """Run the clock facts that must come next, or else as many of the seeds as may."""

    def stage(self, facts: Iterable[Emission]) -> Feed:
        """Check all the facts and commit none."""

    def stage_time(self, until: int) -> Feed:
        """A feed that only passes the deadlines up to a time, with one item for each of the `overdue_keys`."""

    def pass_deadline(self, key: str | None, until: int) -> bool:
        """Run the clock fact of the key's next deadline, and say whether it had one up to that time."""

    def advance(self, feed: Feed, most: int) -> int:
        """Run up to `most` facts one by one, stopping after any that leaves a claim or a fault.

        A clock fact counts as one. Returns how many. That is 0 while facts remain only if they wait for a release.
        """

    def next_claim(self) -> Claim | None:
        """Move the membrane's cursor to the next tuple of a claimed type."""

    def answer(self, claim: Claim, emissions: Iterable[Emission], at: int | None = None) -> None:
        """As `run`, for the world's answer to a claim. With deadlines, `at` defaults to the claimed tuple's."""

    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        """As `Log.survey`, from the live registers. With a key, it takes time for that key alone."""

    def state_of(self, key: str | None) -> KeyState:
        """From the live registers, in time for that key alone. It creates nothing for an unknown one."""

    def failed_keys(self, key: str | EllipsisType | None = ...) -> list[str | None]:
        """Those of all, or of one, on which a `nest.retry` fact would have a new intention projected."""

    def count_open_keys(self) -> int:
        """Those that wait, or have a step unanswered or failed. It takes time for the tuples since the last count."""

    def unanswered(self, *, key: str | EllipsisType | None = ...) -> Sequence[int]:
        """The ascending offsets of the intentions with no terminal answer. During another call, it scans the log."""

    def next_deadline(self, key: str | EllipsisType | None = ...) -> int | None:
        """The earliest of one key or of all. This and the next two take no time for deadlines that they pass over."""

    def count_deadlines(self, until: int | None = None) -> int:
        """All that are pending, or those up to and including a time."""

    def overdue_keys(self, until: int) -> list[str | None]:
        """Those with a deadline up to a time, by their earliest and then by the age of its episode."""

    def counters(self, stop: int | None = None) -> Counters:
        """Of the log. During another call, or for only its part before `stop`, it scans."""

    def declarations(self) -> list[Declaration]:
        """The registrations that the log opens with, and those of every upgrade."""

    def holdings(self) -> list[Holding]:
        """As `Log.holdings`, from the live registers."""

    def rule_counts(self) -> RuleCounts:
        """What its rules have met since it was made or resumed."""

    def checkpoint(self) -> tuple[bytes, bytes]:
        """The open state, and as a loose run the entries that the table of keys lacks since the last checkpoint.

        It takes time for what is open and for the tuples since then. The engine must be quiescent.
        """

    def roll(self, checkpoint: bytes, table: KeyTable | None) -> None:
        """Go on with a fresh `log`, and in memory only what is open, from the checkpoint that has just been taken.

        No claim may be pending. Those handed out stay good, as do `Seeds`, but a `Feed` does not.
        """


AnyProgramme = Programme  # inside Core, the name is that of a method
AnyKeyTable = KeyTable


class Core(Protocol):
    """A module that is a core: `nest_fast._core` or `nest_fast.reference.core`."""

    def fingerprints(self, rows: Rows[Any]) -> bytearray:
        """Eight bytes for each fact, which stand for its key and its payload as JSON values."""

    def chosen(self, rows: SomeRows, mask: bytes | bytearray) -> SomeRows:
        """The items whose byte in `mask` is not zero."""

    def lines_without_offsets(self, view: LogView) -> bytes:
        """The tuples as lines of emissions."""

    def stand_on(self, excerpt: Log, checkpoint: bytes, table: AnyKeyTable | None, offset: int) -> None:
        """Let the surveys of an excerpt start from a checkpoint, and not from its own first tuple.

        It must have the tuples that the checkpoint keeps. Groups leave out what was opened by a tuple that it lacks.
        """

    def Programme(self, records: Iterable[Emission]) -> AnyProgramme: ...
    def KeyTable(
        self, secret: int, runs: Iterable[Run], repair: Callable[[], Iterable[Run]] | None = None
    ) -> AnyKeyTable:
        """The newest run comes first. `secret` seeds the hash of keys. An engine that meets damage calls `repair`."""

    def Loader(
        self,
        line_format: LineFormat,
        scratch: str | None = None,
        lenient: bool = False,
        start: int = 0,
        gaps: bool = False,
    ) -> Loader:
        """`scratch` is a folder for what outgrows private memory, and `start` the first offset of a log.

        Unless `lenient`, a block is read only as far as its first fault. With `gaps`, offsets need only ascend:
        the log is an excerpt, which is still indexed by offset, and which no engine can carry on.
        """

    def Engine(
        self,
        programme: AnyProgramme | None = None,
        processors: Sequence[ProcessorLike] = (),
        strategies: Mapping[str, Strategy] | None = None,
        integrator: Integrator | None = None,
        claims: Collection[str] = (),
        loop_limit: int = ...,
        scratch: str | None = None,
        history: Log | None = None,
        checkpoint: bytes | None = None,
        table: AnyKeyTable | None = None,
    ) -> Engine:
        """Commit and propagate the programme; or, given a freshly loaded `history`, carry it on.

        A history is replayed with nothing claimed, each derived tuple is checked against it, and
        those that it lacks at its end are committed. Only they can be claimed.

        With a `checkpoint`, the history starts where that was taken, and `table` has the keys then at rest. The log
        still has the registrations and open intentions from before, by offset. Unsound bytes raise BadCheckpoint.
        """
