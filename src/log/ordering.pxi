# Rows in time order: a stable radix sort, in arenas that go to a scratch file when they are large.

cdef enum Radix:
    RADIX_BITS = 11
    RADIX = 1 << RADIX_BITS


cdef struct TimedOffset:
    uint64_t time  # milliseconds since one before the earliest that there can be; zero for no time
    size_t offset  # of its row


@cython.final
@cython.no_gc
@cython.internal
cdef class TimeOrder:
    cdef Arena arena  # holds `offsets`
    cdef size_t* offsets

    cdef bint sort(self, Tape tape, Stretch stretch) except -1:
        """False, with nothing made, if they are in order already."""
        cdef bint has_untimed = False
        cdef size_t index, count = stretch.count
        if is_in_time_order(tape, &stretch, &has_untimed):
            return False
        cdef Arena work = tape.reading_arena()
        cdef uint64_t* key_times = <uint64_t*>work.allocate_zeroed(8 * tape.key_count) if has_untimed else NULL
        cdef TimedOffset* items = <TimedOffset*>work.allocate_aligned(2 * count * sizeof(TimedOffset))
        cdef TimedOffset* spare = items + count
        cdef uint64_t earliest = UINT64_MAX, latest = 0
        cdef int shift = 0
        with nogil:
            for index in range(count):
                items[index] = timed_offset(tape, offset_in(&stretch, index), key_times)
                earliest, latest = min(earliest, items[index].time), max(latest, items[index].time)
        while (latest - earliest) >> shift:
            with nogil:
                sort_by_digit(items, spare, count, earliest, shift)
            items, spare, shift = spare, items, shift + RADIX_BITS
            PyErr_CheckSignals()
        self.arena = tape.reading_arena()
        self.offsets = <size_t*>self.arena.allocate_aligned(count * sizeof(size_t))
        for index in range(count):
            self.offsets[index] = items[index].offset
        return True


cdef bint is_in_time_order(Tape tape, const Stretch* stretch, bint* has_untimed) noexcept nogil:
    cdef int64_t at, before = NO_TIME
    cdef bint ordered = True
    cdef size_t index
    for index in range(stretch.count):
        at = time_of(tape.row(offset_in(stretch, index)))
        ordered &= before <= at
        has_untimed[0] |= at == NO_TIME
        before = at
    return ordered


cdef inline TimedOffset timed_offset(Tape tape, size_t offset, uint64_t* key_times) noexcept nogil:
    """`key_times` has the latest so far on each key; it is NULL if every row has a time of its own."""
    cdef const Row* row = tape.row(offset)
    cdef uint64_t time = time_of(row) - MIN_TIME + 1 if row.tag & TIMED else key_times[row.key]
    if key_times != NULL:
        key_times[row.key] = max(key_times[row.key], time)
    return TimedOffset(time, offset)


cdef void sort_by_digit(
    const TimedOffset* items, TimedOffset* ordered, size_t count, uint64_t earliest, int shift
) noexcept nogil:
    cdef size_t starts[RADIX]
    cdef size_t index, digit, total = 0
    memset(starts, 0, sizeof(starts))
    for index in range(count):
        starts[(items[index].time - earliest) >> shift & (RADIX - 1)] += 1
    for digit in range(<size_t>RADIX):
        starts[digit], total = total, total + starts[digit]
    for index in range(count):
        digit = (items[index].time - earliest) >> shift & (RADIX - 1)
        ordered[starts[digit]] = items[index]
        starts[digit] += 1
