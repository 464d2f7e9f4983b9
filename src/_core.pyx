# cython: language_level=3, cdivision=True, auto_pickle=False, auto_cpdef=False
"""The compiled core: the log, its handles, the wire codec, the topology and the engine.

It is one compilation unit so that the hot loop inlines across concepts. Each file below leans only on
those above it, but for a few calls back from a handle to the log. docs/architecture.md is the map.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_ExceptionMatches, PyErr_Occurred
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject, PyTypeObject, newfunc
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.unicode cimport PyUnicode_DecodeUTF8, PyUnicode_New
from cython.operator cimport dereference, preincrement
from libc.math cimport fabs, isfinite, signbit
from libc.stdint cimport UINT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset
from libcpp.algorithm cimport find, lower_bound, sort, unique
from libcpp.deque cimport deque
from libcpp.unordered_map cimport unordered_map
from libcpp.unordered_set cimport unordered_set
from libcpp.utility cimport pair
from libcpp.vector cimport vector
from posix.mman cimport munmap

from borrowed cimport (
    ascii_data, clamped_index, dict_next, dict_size, float_value, int_signed, int_unsigned, is_ascii, is_dict, is_float,
    is_int, is_list, is_str, is_tuple, is_word, list_item, sequence_items, sequence_size, str_length, str_utf8,
)
from intrinsics cimport (
    add_atomically, advise_huge_pages, bits_between, bits_equal, bracket_bits, first_not_plain_ascii,
    first_quote_or_backslash, first_to_escape, fold_multiply, forbid, leading_zeros, load8, load_acquire, map_private,
    map_scratch_file, move32, parse_double, permit, prefault, prefetch, prepare_to_throw, put_literal,
    put_shortest, put_unsigned, short_escape_bits, starts_with, store_release, trailing_zeros, within_page,
)

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter

from nest_fast import core_types, limits
from nest_fast.rules import checkpoints, comparing, defects, failures
from nest_fast.rules.answers import miscorrelation, plain_reply
from nest_fast.rules.conditions import ORDERS, Junction
from nest_fast.rules.envelope import checked_emission, checked_integration, emissions_of
from nest_fast.errors import UsageError
from nest_fast.rules.lines import BadLine, Undeclared, parse_line, wrong_offset
from nest_fast.rules.records import REDUCERS, FIRINGS, EmitSpec, InvalidRecord, parse_descriptor, parse_knot, rejection
from nest_fast.core_types import (
    COLUMN_TYPES, KINDS, BlockReport, Columns, Correlation, Counters, LineFault, OpenGroup, OpenState, Survey,
    WoundFact,
)
from nest_fast.rules.indexing import checked_key, index_in, indexes_from, wanted_keys, wanted_kinds, wanted_types
from nest_fast.rules.numbers import LongDecimal
from nest_fast.rules.faults import Failures, is_failure, unit_of
from nest_fast.rules.processor_laps import ProcessorStations
from nest_fast.rules.times import TIME_UNITS, parse_time, time_in
from nest_fast.rules.values import TOO_LARGE, ArrayHandle, ObjectHandle, json_form, plain_value, read_exactly

cdef int MAX_DEPTH = limits.MAX_DEPTH
cdef size_t MAX_TUPLE_BYTES = limits.MAX_TUPLE_BYTES
cdef int64_t MIN_TIME = limits.MIN_TIME, MAX_TIME = limits.MAX_TIME, NEVER = (1 << 63) - 1

prepare_to_throw()

# Memory
include "memory/arena.pxi"
include "memory/vector.pxi"
include "memory/symbols.pxi"

# Values and their spelling
include "json/values.pxi"
include "json/numbers.pxi"
include "json/wire.pxi"
include "json/scanner.pxi"
include "json/encoder.pxi"
include "json/decoder.pxi"
include "json/comparing.pxi"

# The log
include "log/tape.pxi"
include "log/handles.pxi"
include "log/columns.pxi"
include "log/intentions.pxi"
include "log/correlation.pxi"
include "log/rows.pxi"
include "log/log.pxi"
include "log/ordering.pxi"
include "log/facts.pxi"
include "log/fingerprints.pxi"
include "log/arrow.pxi"

# The ways in
include "ingest/times.pxi"
include "ingest/replies.pxi"
include "ingest/emissions.pxi"
include "ingest/lines.pxi"
include "ingest/records.pxi"
include "ingest/loader.pxi"
include "ingest/arrow.pxi"
include "ingest/written.pxi"
include "ingest/tables.pxi"
include "ingest/feed.pxi"

# The bytes of checkpoints
include "checkpoint/codec.pxi"
include "checkpoint/table.pxi"

# The machine
include "engine/matcher.pxi"
include "engine/conditions.pxi"
include "engine/reducers.pxi"
include "engine/plans.pxi"
include "engine/cells.pxi"
include "engine/schedule.pxi"
include "engine/setbacks.pxi"
include "engine/guard.pxi"
include "engine/turn.pxi"
include "engine/unit.pxi"
include "engine/knots.pxi"
include "engine/deterministic.pxi"
include "engine/deadlines.pxi"
include "engine/semantic.pxi"
include "engine/world.pxi"
include "engine/descriptors.pxi"
include "engine/binds.pxi"
include "engine/dispatch.pxi"
include "engine/registrar.pxi"
include "engine/census.pxi"
include "engine/topology.pxi"
include "engine/upgrades.pxi"
include "engine/observer.pxi"
include "engine/survey.pxi"
include "engine/counts.pxi"
include "engine/inspection.pxi"
include "engine/status.pxi"
include "engine/claims.pxi"
include "engine/history.pxi"
include "engine/seeds.pxi"
include "checkpoint/keys.pxi"
include "checkpoint/resting.pxi"
include "checkpoint/state.pxi"
include "engine/cursor.pxi"
include "engine/engine.pxi"


cdef object refuse_new(PyTypeObject* kind, PyObject* _arguments, PyObject* _options):
    raise TypeError(f"a {(<object>kind).__name__} comes from a machine or a file, and cannot be made by hand")


# One made from Python would point at nothing. The core itself does not go through this slot.
for _kind in Handle, Record, Array, WaveTuple, Rows, LogView, Log, Facts, RowIterator, Claim, Feed, Seeds:
    (<PyTypeObject*>_kind).tp_new = <newfunc>refuse_new
