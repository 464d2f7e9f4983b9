# Checked facts that are not yet on any log.

@cython.final
@cython.no_gc
cdef class Facts(Rows):
    """Checked emissions with no Python object each, for `run`, `settle` and `feed`."""

    cdef dict skipped_by_type  # None in a part

    cdef bint is_stamped(self) noexcept:
        return False

    cdef object item(self, size_t offset):
        cdef Envelope envelope = new_envelope(self.tape)
        cdef Value emission = envelope.emission(self.tape.row(offset))
        return wrap(&emission, envelope)

    cdef Rows new_like(self):
        return Facts.__new__(Facts)

    @property
    def skipped(self):
        """How many lines of each undeclared type were passed over."""
        return dict(self.skipped_by_type or {})

    @property
    def latest_time(self):
        """None if no fact has a time."""
        cdef int64_t latest = NO_TIME
        cdef size_t index
        for index in range(self.fixed.count):
            latest = max(latest, time_of(self.tape.row(offset_in(&self.fixed, index))))
        return None if latest == NO_TIME else latest

    def in_time_order(self):
        """Ties keep their order. A fact with no time counts as having the latest of those before it on its key."""
        cdef TimeOrder order = TimeOrder.__new__(TimeOrder)
        if not order.sort(self.tape, self.fixed):
            return self
        cdef Facts ordered = self.over(order.arena, Stretch(order.offsets, 0, self.fixed.count))
        ordered.skipped_by_type = self.skipped_by_type
        return ordered

    def partition(self, count):
        """Split by key: with h the 64-bit FNV-1a of its wire spelling, `(h ^ h >> 32) % count`."""
        if count < 1:
            raise ValueError(f"count must be at least 1, found {count}")
        cdef uint32_t parts = count
        cdef vector[uint32_t] groups
        cdef size_t index
        groups.resize(self.fixed.count)
        with nogil:
            for index in range(self.fixed.count):
                groups[index] = stable_hash(self.tape.keys.text(self.key_at(index))) % parts
        return self.grouped(groups, parts)

    def by_key(self):
        """The facts of each key, in order of first appearance."""
        cdef unordered_map[uint32_t, uint32_t] group_of_key
        cdef vector[uint32_t] groups
        cdef size_t index
        keys = []
        for index in range(self.fixed.count):
            if not group_of_key.count(self.key_at(index)):
                group_of_key.insert(pair[uint32_t, uint32_t](self.key_at(index), len(keys)))
                keys.append(self.tape.key_object(self.key_at(index)))
            groups.push_back(group_of_key[self.key_at(index)])
        return dict(zip(keys, self.grouped(groups, len(keys))))

    cdef inline uint32_t key_at(self, size_t index) noexcept nogil:
        return self.tape.row(offset_in(&self.fixed, index)).key

    cdef list grouped(self, const vector[uint32_t]& groups, size_t count):
        """A counting sort, so that every part is a stretch of one list."""
        cdef Picks picks = Picks.__new__(Picks)
        cdef vector[size_t] ends
        cdef size_t index, group
        picks.offsets.resize(groups.size())
        ends.resize(count + 1)
        for index in range(groups.size()):
            ends[groups[index] + 1] += 1
        for group in range(count):
            ends[group + 1] += ends[group]
        cdef Rows whole = self.picked(picks)
        parts = [whole.part(ends[group], ends[group + 1] - ends[group]) for group in range(count)]
        for index in range(groups.size()):
            picks.offsets[ends[groups[index]]] = offset_in(&self.fixed, index)
            ends[groups[index]] += 1
        return parts


cdef inline uint64_t stable_hash(const Text* key) noexcept nogil:
    cdef uint64_t state = 0xCBF29CE484222325ULL
    cdef size_t at
    for at in range(key.size):
        state = (state ^ <uint8_t>key.start[at]) * 0x100000001B3ULL
    return state ^ state >> 32


Sequence.register(Facts)
