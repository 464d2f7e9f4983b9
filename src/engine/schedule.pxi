# Every pending deadline, as a heap. Each clew knows its place, so a cancelled one leaves at once.

cdef enum HeapShape:
    HEAP_BRANCHES = 4  # most entries are then leaves, whose cancelling moves no other and so touches no cold clew


cdef struct Deadline:
    int64_t at  # in milliseconds since 1970 UTC
    Cell* clew  # which is EXPIRING, and whose tally is the place of this
    uint32_t key  # that holds the clew


cdef bint falls_earlier(const Deadline& ours, const Deadline& theirs) noexcept nogil:
    return ours.at < theirs.at or (ours.at == theirs.at and ours.clew.since < theirs.clew.since)


@cython.final
@cython.no_gc
@cython.internal
cdef class Schedule:
    cdef Arena arena
    cdef Vector heap
    cdef size_t count

    cdef inline Deadline* entry(self, size_t place) noexcept nogil:
        return <Deadline*>vector_at(&self.heap, place, sizeof(Deadline))

    cdef inline int64_t deadline_of(self, const Cell* cell) noexcept nogil:
        return self.entry(cell.tally).at if cell.flags & EXPIRING else NEVER

    cdef inline int add(self, Deadline deadline) except -1 nogil:
        vector_reach(&self.heap, self.count, sizeof(Deadline), self.arena)
        deadline.clew.flags |= EXPIRING
        self.count += 1
        self.put(self.rise(self.count - 1, deadline.at), deadline)
        return 0

    cdef void cancel(self, Cell* clew) noexcept nogil:
        clew.flags &= ~EXPIRING
        self.count -= 1
        cdef Deadline last = self.entry(self.count)[0]
        if last.clew != clew:
            self.put(self.sink(self.rise(clew.tally, last.at), last.at), last)

    cdef int cancel_all(self, uint32_t owner) except -1 nogil:
        cdef vector[Deadline] pending
        cdef Deadline deadline
        self.find(0, NEVER, &pending)
        for deadline in pending:
            if deadline.clew.owner == owner:
                self.cancel(deadline.clew)
        return 0

    cdef Py_ssize_t find(self, size_t place, int64_t until, vector[Deadline]* found) except -1 nogil:
        """Count those up to a time, from a place down, and list them unless `found` is NULL. No other is visited."""
        cdef size_t child, count = 1
        if place >= self.count or self.entry(place).at > until:
            return 0
        if found != NULL:
            found.push_back(self.entry(place)[0])
        for child in range(HEAP_BRANCHES * place + 1, HEAP_BRANCHES * (place + 1) + 1):
            count += self.find(child, until, found)
        return count

    cdef inline void put(self, size_t place, Deadline deadline) noexcept nogil:
        self.entry(place)[0] = deadline
        deadline.clew.tally = place

    cdef inline size_t rise(self, size_t gap, int64_t at) noexcept nogil:
        """Move a gap up to where this time belongs, and return its place."""
        while gap and self.entry((gap - 1) // HEAP_BRANCHES).at > at:
            self.put(gap, self.entry((gap - 1) // HEAP_BRANCHES)[0])
            gap = (gap - 1) // HEAP_BRANCHES
        return gap

    cdef inline size_t sink(self, size_t gap, int64_t at) noexcept nogil:
        cdef size_t child, other, first = HEAP_BRANCHES * gap + 1
        while first < self.count:
            child = first
            for other in range(first + 1, min(first + HEAP_BRANCHES, self.count)):
                child = other if self.entry(other).at < self.entry(child).at else child
            if self.entry(child).at >= at:
                break
            self.put(gap, self.entry(child)[0])
            gap, first = child, HEAP_BRANCHES * child + 1
        return gap
