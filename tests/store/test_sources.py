"""The record's verdicts, on sources of very few distinct facts, against the ruling written out plainly."""

from array import array
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nest_fast.errors import UsageError
from nest_fast.store.journal import Journal
from nest_fast.store.sources import KnownSources, Source

FACTS = st.text("ab", min_size=1, max_size=12)


def source(facts):
    return Source(facts, memoryview(array("Q", b"".join(sha256(fact.encode()).digest()[:8] for fact in facts))))


@settings(max_examples=500)
@given(FACTS, FACTS)
def test_a_second_source_is_fed_from_where_it_is_new_or_is_refused_with_what_it_shares(first, second):
    known = KnownSources(Journal(None))
    known.admit([source(first)])
    alike = max(length for length in range(len(second) + 1) if first.startswith(second[:length]))
    overlap = max(length for length in range(len(second) + 1) if first.endswith(second[:length]))
    if not second.startswith(first) and (alike or overlap):
        with pytest.raises(UsageError, match=f"add --skip {alike or overlap};"):
            known.admit([source(second)])
    else:
        (admitted,) = known.admit([source(second)])
        new = "".join(second[piece.start : piece.stop] for piece in admitted.pieces if piece.id != "0")
        assert new == second.removeprefix(first)
