# The log and its views.

cdef enum:
    # Work on fewer rows than this keeps the GIL: taking it back from a busy thread can cost milliseconds.
    BRIEF_ROWS = 2048


@cython.final
@cython.no_gc
@cython.internal
cdef class Picks:
    cdef vector[uint32_t] offsets


cdef struct Filter:
    int kind  # or -1 for any
    const Text* key  # or NULL for any


@cython.no_gc
@cython.internal
@cython.collection_type("sequence")
@cython.freelist(8)
cdef class Rows:
    """Some rows of a tape."""

    cdef Tape tape
    cdef Picks picks  # owns `fixed.picks`
    cdef Stretch fixed

    cdef Stretch stretch(self) noexcept:
        return self.fixed

    cdef bint is_stamped(self) noexcept:
        """Whether its items are tuples, with offsets, rather than emissions."""
        return True

    cdef object item(self, size_t offset):
        return new_tuple(self.tape, offset)

    cdef Rows new_like(self):
        return LogView.__new__(LogView)

    cdef Rows part(self, size_t start, size_t count):
        cdef Rows part = self.new_like()
        part.tape = self.tape
        part.picks = self.picks
        part.fixed = Stretch(self.fixed.picks, self.fixed.start + start, count)
        return part

    cdef Rows picked(self, Picks picks, size_t start, size_t count):
        cdef Rows part = self.new_like()
        part.tape = self.tape
        part.picks = picks
        part.fixed = Stretch(picks.offsets.data(), start, count)
        return part

    def __len__(self):
        return self.stretch().count

    def __iter__(self):
        cdef RowIterator iterator = RowIterator.__new__(RowIterator)
        iterator.rows = self
        iterator.stretch = self.stretch()
        return iterator

    def __reversed__(self):
        return iter(self[::-1])

    def __getitem__(self, index):
        cdef Stretch stretch = self.stretch()
        if not isinstance(index, slice):
            return self.item(offset_in(&stretch, position_in(clamped_index(index, NULL), stretch.count)))
        cdef Py_ssize_t start = 0, stop = 0, step = 0, count = 0, taken
        PySlice_GetIndicesEx(index, stretch.count, &start, &stop, &step, &count)
        if step == 1:
            return self.part(start, count)
        cdef Picks picks = Picks.__new__(Picks)
        for taken in range(count):
            picks.offsets.push_back(offset_in(&stretch, start + taken * step))
        return self.picked(picks, 0, picks.offsets.size())

    def __eq__(self, other):
        if not isinstance(other, (list, Rows)):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other))

    def __repr__(self):
        return f"<{type(self).__name__} of {len(self)} {'tuples' if self.is_stamped() else 'emissions'}>"

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} cannot be pickled: write it to a file, or pickle a list of its items")

    def index(self, value, start=0, stop=None):
        return Sequence.index(self, value, start, stop)

    def count(self, value):
        return Sequence.count(self, value)

    @property
    def wire_size(self):
        """The bytes of all its lines, found without spelling them out."""
        cdef Stretch stretch = self.stretch()
        cdef bint stamped = self.is_stamped()
        cdef size_t size
        if stretch.count < BRIEF_ROWS:
            return size_of_lines(self.tape, &stretch, stamped)
        with nogil:
            size = size_of_lines(self.tape, &stretch, stamped)
        return size

    def select(self, *, kind=None, fact_type=None, key=...):
        """The items that pass every filter given. `key=None` is the null key."""
        if kind is not None and kind not in KINDS:
            raise ValueError(f"unknown kind {kind!r}")
        cdef Stretch stretch = self.stretch()
        cdef Picks picks = Picks.__new__(Picks)
        cdef Buffer buffer = Buffer.__new__(Buffer)
        cdef Filter wanted = Filter(-1 if kind is None else KINDS.index(kind), NULL)
        cdef Symbols types = None
        cdef Text key_text
        if fact_type is not None:
            types = new_symbols(new_arena(None))
            for name in [fact_type] if isinstance(fact_type, str) else fact_type:
                if spell_name(buffer, name):
                    types.intern(hashed(buffer.start, buffer.size), types.arena)
        if key is not ...:
            if not spell_key(buffer, key):
                return self.part(0, 0)
            key_text = hashed(buffer.start, buffer.size)
            wanted.key = &key_text
        if stretch.count < BRIEF_ROWS:
            pick_rows(self.tape, &stretch, wanted, types, picks)
        else:
            with nogil:
                pick_rows(self.tape, &stretch, wanted, types, picks)
        return self.picked(picks, 0, picks.offsets.size())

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
        cdef size_t index, offset, size, start = 0, total = 0
        parts = []
        for index in range(stretch.count):
            offset = offset_in(&stretch, index)
            size = self.tape.line_size(self.tape.row(offset), <int64_t>offset if stamped else -1)
            if total + size > max_bytes and index > start:
                parts.append(self.part(start, index - start))
                start, total = index, 0
            total += size
        if start < stretch.count:
            parts.append(self.part(start, stretch.count - start))
        return parts

    def spell_into(self, bytearray buffer not None):
        """Put the lines at the start of `buffer`, which grows if it must, and return their length."""
        cdef Rows fixed = self.part(0, self.stretch().count)
        cdef bint stamped = self.is_stamped()
        cdef size_t size = fixed.wire_size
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


cdef void put_lines(char* out, Tape tape, const Stretch* stretch, bint stamped) noexcept nogil:
    cdef size_t index, offset
    for index in range(stretch.count):
        offset = offset_in(stretch, index)
        out = tape.put_line(out, tape.row(offset), <int64_t>offset if stamped else -1)


cdef int pick_rows(Tape tape, const Stretch* stretch, Filter wanted, Symbols types, Picks picks) except -1 nogil:
    # The tape's own hash tables belong to its writer, so a key is known by its text until it is first met.
    cdef uint32_t key = NO_SYMBOL
    cdef const Row* row
    cdef size_t index
    for index in range(stretch.count):
        row = tape.row(offset_in(stretch, index))
        if wanted.key != NULL and row.key != key:
            if key != NO_SYMBOL or tape.keys.text(row.key).hash != wanted.key.hash:
                continue
            if not same_text(tape.keys.text(row.key), wanted.key):
                continue
            key = row.key
        if wanted.kind >= 0 and kind_of(row) != wanted.kind:
            continue
        if types is None or (kind_of(row) == FACT and types.find(tape.name(row)[0]) != NO_SYMBOL):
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


@cython.no_gc
cdef class LogView(Rows):
    """Some tuples of a log, fixed when the view was made."""

    def columns(self, *names):
        """The named columns as NumPy arrays, or all of them."""
        return build_columns(self.tape, self.stretch(), names)

    def write(self, path, *, overwrite=False):
        """Write its lines to a new file."""
        from nest_fast.io.writing import write_log

        write_log(self[:], path, overwrite)


cdef inline LogView new_view(Tape tape, size_t start, size_t stop):
    cdef LogView view = LogView.__new__(LogView)
    view.tape = tape
    view.fixed = Stretch(NULL, start, stop - start)
    return view


@cython.final
@cython.no_gc
cdef class Log(LogView):
    """The whole log, which grows while its machine runs."""

    cdef readonly bytes torn_tail

    cdef Stretch stretch(self) noexcept:
        return Stretch(NULL, 0, self.tape.published())

    @property
    def nbytes(self):
        """Bytes in use: values, index and keys."""
        return self.tape.used_bytes()

    def survey(self, *, key=..., limit=None):
        """Replay the log through its own topology. `limit` bounds the entries of each state."""
        return survey_of(replayed(self.tape), key, limit)

    def correlate(self, *, faults=True, limit=None, pairs=True):
        """Join each intention to its terminal answer."""
        return Ledger(self.tape, 0 if not faults else UINT32_MAX if limit is None else limit).correlation(pairs)


cdef inline Log new_log(Tape tape, bytes torn_tail):
    cdef Log log = Log.__new__(Log)
    log.tape = tape
    log.torn_tail = torn_tail
    return log


Sequence.register(Rows)
