"""Two passes at once."""

import threading

import pytest

from nest_fast.readings.pairing import PAIRED_TUPLES, both

MANY = range(PAIRED_TUPLES)


def test_the_second_pass_has_a_thread_of_its_own():
    here, beside = both(MANY, threading.get_ident, threading.get_ident)
    assert here == threading.get_ident() != beside


def test_with_no_room_for_a_thread_both_passes_are_made_here(monkeypatch):
    monkeypatch.setattr("nest_fast.io.threads.ROOM_BYTES", 1 << 62)
    assert both(MANY, threading.get_ident, threading.get_ident) == (threading.get_ident(),) * 2


def test_the_error_of_the_second_pass_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        both(MANY, int, lambda: 1 / 0)
