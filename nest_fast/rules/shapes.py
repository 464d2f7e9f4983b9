"""Which columns some tuples make, and of which types."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntFlag, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

EXACT_IN_FLOAT = 1 << 53
# The members of a publication, and the one that holds what was published. `emittedBy` may follow.
WRAPPERS = {
    ("triggeredBy", "understanding"): "understanding",
    ("knotId", "understanding", "lacks"): "understanding",
    ("bindId", "uid", "result"): "result",
}


class Seen(IntFlag):
    """The sorts of value met at one place. Null is none of them."""

    BOOLEAN = auto()
    INTEGER = auto()
    NEGATIVE = auto()  # an integer below zero
    WIDE = auto()  # an integer that a float might round
    UNSIGNED = auto()  # an integer of 2**63 or more
    FLOAT = auto()
    STRING = auto()
    ARRAY = auto()
    EMPTY = auto()  # an object with no members
    OBJECT = auto()  # one with some
    MAP = auto()  # more than `MAX_COLUMN_MEMBERS` names


class Storage(Enum):
    """How a column holds its values."""

    NULL = auto()
    BOOLEAN = auto()
    INT64 = auto()
    UINT64 = auto()
    FLOAT64 = auto()
    STRING = auto()
    LIST = auto()
    STRUCT = auto()
    JSON = auto()


# What each storage holds without loss. The first that holds all that was seen is taken.
_HOLDS = {
    Storage.NULL: Seen(0),
    Storage.BOOLEAN: Seen.BOOLEAN,
    Storage.INT64: Seen.INTEGER | Seen.NEGATIVE | Seen.WIDE,
    Storage.UINT64: Seen.INTEGER | Seen.WIDE | Seen.UNSIGNED,
    Storage.FLOAT64: Seen.INTEGER | Seen.NEGATIVE | Seen.FLOAT,
    Storage.STRING: Seen.STRING,
    Storage.LIST: Seen.ARRAY,
    Storage.STRUCT: Seen.EMPTY | Seen.OBJECT,
    Storage.JSON: ~Seen(0),
}


@dataclass
class Shape:
    """All that was met at one place in some values. Members are in order of first appearance."""

    seen: Seen = field(default=Seen(0))
    members: dict[str, Shape] = field(default_factory=dict)
    items: Shape | None = None

    @classmethod
    def of_no_tuples(cls) -> Shape:
        """The shape of a table's rows, before any is met."""
        envelope = {"key": Seen.STRING, "offset": Seen.INTEGER, "at": Seen(0), "fact_type": Seen.STRING}
        return cls(Seen.OBJECT, {**{name: cls(seen) for name, seen in envelope.items()}, "data": cls()})

    @property
    def storage(self) -> Storage:
        if self.seen == Seen.EMPTY:  # Parquet has no struct without members
            return Storage.JSON
        return next(storage for storage, holds in _HOLDS.items() if not self.seen & ~holds)

    @property
    def room(self) -> Seen:
        """What may yet be met here without changing the column."""
        return self.seen if self.seen == Seen.EMPTY else _HOLDS[self.storage]

    def without_lists(self) -> Shape:
        """With arrays as JSON text, for a file that has no lists."""
        if self.storage is Storage.LIST:
            return Shape(_HOLDS[Storage.JSON])
        return Shape(self.seen, {name: member.without_lists() for name, member in self.members.items()})

    def arrow_type(self) -> pa.DataType:
        import pyarrow as pa

        match self.storage:
            case Storage.STRUCT:
                return pa.struct([(name, member.arrow_type()) for name, member in self.members.items()])
            case Storage.LIST:
                return pa.list_((self.items or Shape()).arrow_type())
            case Storage.JSON:
                return pa.string()
        return pa.type_for_alias(self.storage.name.lower().replace("boolean", "bool"))
