# Some rows of a tape: what a log, its views and facts have in common.

cdef enum SelectionSize:
    JUDGED_NAMES = 32  # for which a selection remembers whether it wants them


cdef struct Cut:  # one part of some rows
    size_t start  # the index of its first
    size_t count  # of rows
    size_t size  # of their lines


@cython.final
@cython.no_gc
@cython.internal
cdef class Picks:
    cdef vector[size_t] offsets


@cython.no_gc
@cython.internal
@cython.collection_type("sequence")
@cython.freelist(8)
cdef class Rows:
    """Some rows of a tape."""

    cdef Tape tape
    cdef object owner  # of `fixed.picks`
    cdef Stretch fixed
    cdef size_t known_size  # of its lines, if `split` made it; else 0

    cdef Stretch stretch(self) noexcept:
        return self.fixed

    cdef size_t first_index(self) noexcept:
        return 0

    cdef bint is_stamped(self) noexcept:
        """Whether its items are tuples, with offsets, rather than emissions."""
        return True

    cdef object item(self, size_t offset):
        return new_tuple(self.tape, offset)

    cdef Rows new_like(self):
        return LogView.__new__(LogView)

    cdef Rows part(self, size_t start, size_t count):
        return self.over(self.owner, Stretch(self.fixed.picks, self.fixed.start + start, count))

    cdef Rows picked(self, Picks picks):
        return self.over(picks, Stretch(picks.offsets.data(), 0, picks.offsets.size()))

    cdef Rows over(self, owner, Stretch stretch):
        cdef Rows part = self.new_like()
        part.tape, part.owner, part.fixed = self.tape, owner, stretch
        return part

    def __len__(self):
        return self.stretch().count

    def __iter__(self):
        cdef RowIterator iterator = RowIterator.__new__(RowIterator)
        iterator.rows, iterator.stretch = self, self.stretch()
        return iterator

    def __reversed__(self):
        return iter(self[::-1])

    def __getitem__(self, index):
        cdef Stretch stretch = self.stretch()
        cdef Py_ssize_t first = self.first_index(), start = 0, stop = 0, step = 0, at
        if self.tape.has_gaps and type(self) is Log:
            return (<Log>self).across_gaps(index)
        if not isinstance(index, slice):
            at = position_in(clamped_index(index, NULL), first + stretch.count)
            if at < first:
                if self.tape.holds(at):
                    return self.item(at)
                raise IndexError(f"log index out of range: this log starts at offset {first}")
            return self.item(offset_in(&stretch, at - first))
        PySlice_GetIndicesEx(index, first + stretch.count, &start, &stop, &step, &at)
        if step == 1:
            return self.part(max(start - first, 0), max(stop - max(start, first), 0))
        cdef Picks picks = Picks.__new__(Picks)
        for at in indexes_from(first, range(start, stop, step)):
            picks.offsets.push_back(offset_in(&stretch, at - first))
        return self.picked(picks)

    def __eq__(self, other):
        if not isinstance(other, (list, Rows)):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other))

    def __repr__(self):
        return f"<{type(self).__name__} of {len(self)} {'tuples' if self.is_stamped() else 'emissions'}>"

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} cannot be pickled: write it to a file, or pickle a list of its items")

    def index(self, value, start=0, stop=None):
        return index_in(self, self.first_index(), value, start, stop)

    count = Sequence.count

    @property
    def wire_size(self):
        """The bytes of all its lines, found without spelling them out."""
        cdef Stretch stretch = self.stretch()
        cdef bint stamped = self.is_stamped()
        cdef size_t size
        if self.known_size:
            return self.known_size
        if stretch.count < BRIEF_ROWS:
            return size_of_lines(self.tape, &stretch, stamped)
        with nogil:
            size = size_of_lines(self.tape, &stretch, stamped)
        return size

    def select(self, *, kind=None, fact_type=None, key=...):
        """The items that pass every filter given. Each takes one value or several; `key=None` is the null key."""
        cdef Stretch stretch = self.stretch()
        cdef Picks picks = Picks.__new__(Picks)
        cdef int kinds = -1 if kind is None else 0
        cdef Symbols types = None, keys = None
        for name in () if kind is None else wanted_kinds(kind):
            kinds |= 1 << <int>KINDS.index(name)
        if fact_type is not None:
            types = table_of((fact_type,) if type(fact_type) is str else wanted_types(fact_type))
        if key is not ...:
            keys = table_of((key,) if type(key) is str else wanted_keys(key))
        if stretch.count < BRIEF_ROWS:
            pick_rows(self.tape, &stretch, kinds, types, keys, picks)
        else:
            with nogil:
                pick_rows(self.tape, &stretch, kinds, types, keys, picks)
        return self.picked(picks)

    def count_types(self):
        """Facts by type, in order of first appearance."""
        cdef Stretch stretch = self.stretch()
        cdef vector[size_t] counts
        cdef vector[uint32_t] names
        cdef const Row* row
        cdef size_t index
        counts.resize(load_acquire(&self.tape.name_count))
        for index in range(stretch.count):
            row = self.tape.row(offset_in(&stretch, index))
            if kind_of(row) == FACT:
                if counts[name_of(row)] == 0:
                    names.push_back(name_of(row))
                counts[name_of(row)] += 1
        return {decode_name(self.tape.names.text(name)): counts[name] for name in names}

    def split(self, size_t max_bytes):
        """Consecutive parts, each as long as fits in `max_bytes` of lines, and at least one item."""
        cdef Stretch stretch = self.stretch()
        cdef bint stamped = self.is_stamped()
        cdef vector[Cut] cuts
        cdef Rows part
        cdef size_t index
        if stretch.count < BRIEF_ROWS:
            cut_lines(self.tape, &stretch, stamped, max_bytes, &cuts)
        else:
            with nogil:
                cut_lines(self.tape, &stretch, stamped, max_bytes, &cuts)
        parts = []
        for index in range(cuts.size()):
            part = self.part(cuts[index].start, cuts[index].count)
            part.known_size = cuts[index].size
            parts.append(part)
        return parts

    def spell_into(self, bytearray buffer not None):
        """Put the lines at the start of `buffer`, which grows if it must, and return their length."""
        cdef Rows fixed = self.part(0, self.stretch().count)
        cdef bint stamped = self.is_stamped()
        cdef size_t size = self.known_size or fixed.wire_size
        cdef Py_buffer held
        if <size_t>len(buffer) < size + SLACK:
            PyByteArray_Resize(buffer, size + SLACK)
        PyObject_GetBuffer(buffer, &held, PyBUF_WRITABLE)  # so that no other thread can resize it
        if size < BRIEF_ROWS * 64:
            put_lines(<char*>held.buf, self.tape, &fixed.fixed, stamped)
        else:
            with nogil:
                put_lines(<char*>held.buf, self.tape, &fixed.fixed, stamped)
        PyBuffer_Release(&held)
        return size

    def to_jsonl(self):
        """Its lines."""
        buffer = bytearray()
        cdef size_t size = self.spell_into(buffer)
        return PyByteArray_AS_STRING(buffer)[:size]


cdef size_t size_of_lines(Tape tape, const Stretch* stretch, bint stamped) noexcept nogil:
    cdef size_t index, offset, size = 0
    for index in range(stretch.count):
        offset = offset_in(stretch, index)
        size += tape.line_size(tape.row(offset), <int64_t>offset if stamped else -1)
    return size


cdef int cut_lines(
    Tape tape, const Stretch* stretch, bint stamped, size_t max_bytes, vector[Cut]* cuts
) except -1 nogil:
    cdef size_t index, offset, size
    cdef Cut cut = Cut(0, 0, 0)
    for index in range(stretch.count):
        offset = offset_in(stretch, index)
        size = tape.line_size(tape.row(offset), <int64_t>offset if stamped else -1)
        if cut.size + size > max_bytes and cut.count:
            cuts.push_back(cut)
            cut = Cut(index, 0, 0)
        cut.count += 1
        cut.size += size
    if cut.count:
        cuts.push_back(cut)
    return 0


cdef void put_lines(char* out, Tape tape, const Stretch* stretch, bint stamped) noexcept nogil:
    cdef size_t index, offset
    for index in range(stretch.count):
        offset = offset_in(stretch, index)
        out = tape.put_line(out, tape.row(offset), <int64_t>offset if stamped else -1)


cdef Symbols table_of(texts):
    """Of strings and None."""
    cdef Symbols table = new_symbols(new_arena(None))
    cdef Buffer buffer = Buffer.__new__(Buffer)
    for text in texts:
        if spell_key(buffer, text):
            table.intern(hashed(buffer.start, buffer.size), table.arena)
    return table


cdef int pick_rows(Tape tape, Stretch* stretch, int kinds, Symbols types, Symbols keys, Picks picks) except -1 nogil:
    """`kinds` has a bit for each that is wanted. A table that is None lets all pass."""
    # The tape's own hash tables belong to its writer, so a key is known by its text until it is first met.
    cdef uint32_t only_key = NO_SYMBOL
    cdef uint32_t judged[JUDGED_NAMES]  # twice a name, and one more if it is wanted
    cdef uint32_t* verdict
    cdef const Row* row
    cdef size_t index
    memset(judged, 0xFF, sizeof(judged))
    for index in range(stretch.count):
        row = tape.row(offset_in(stretch, index))
        if keys is not None and row.key != only_key:
            if only_key != NO_SYMBOL or keys.find(tape.keys.text(row.key)[0]) == NO_SYMBOL:
                continue
            if keys.count == 1:
                only_key = row.key
        if not kinds >> kind_of(row) & 1:
            continue
        verdict = &judged[name_of(row) & (JUDGED_NAMES - 1)]
        if types is not None and verdict[0] >> 1 != name_of(row):
            verdict[0] = 2 * name_of(row) + (types.find(tape.name(row)[0]) != NO_SYMBOL)
        if types is None or verdict[0] & (kind_of(row) == FACT):
            picks.offsets.push_back(offset_in(stretch, index))
    return 0


@cython.final
@cython.no_gc
@cython.internal
cdef class RowIterator:
    cdef Rows rows
    cdef Stretch stretch
    cdef size_t position

    def __iter__(self):
        return self

    def __next__(self):
        if self.position == self.stretch.count:
            raise StopIteration
        self.position += 1
        return self.rows.item(offset_in(&self.stretch, self.position - 1))
