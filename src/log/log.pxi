# The log and its views.

@cython.no_gc
cdef class LogView(Rows):
    """Some tuples of a log, fixed when the view was made."""

    def columns(self, *names):
        """The named columns as NumPy arrays, or all of them."""
        return build_columns(self.tape, self.stretch(), names)

    def latest_fact(self):
        """The first to have the latest time; None if no fact has a time."""
        cdef Stretch stretch = self.stretch()
        cdef int64_t at, latest = NO_TIME
        cdef size_t index, found = 0
        for index in range(stretch.count):
            at = time_of(self.tape.row(offset_in(&stretch, index)))
            if at > latest:
                latest, found = at, offset_in(&stretch, index)
        return None if latest == NO_TIME else self.item(found)

    def tabulator(self, shape):
        return Tabulator(shape)

    def to_arrow(self):
        """A PyArrow table with `key`, `offset`, and the leaves of `data`."""
        from nest_fast.io.arrow import to_arrow

        return to_arrow(self[:])

    def __arrow_c_stream__(self, requested_schema=None):
        from nest_fast.io.arrow import arrow_stream

        return arrow_stream(self[:], requested_schema)

    def write(self, path, *, overwrite=False):
        """Write a new file of the kind that its name says: JSON Lines, unless it says otherwise."""
        from nest_fast.io.results import write_results

        write_results([self[:]], path, overwrite)


cdef inline LogView new_view(Tape tape, size_t start, size_t stop):
    cdef LogView view = LogView.__new__(LogView)
    view.tape, view.fixed = tape, Stretch(NULL, start, stop - start)
    return view


@cython.final
@cython.no_gc
cdef class Log(LogView):
    """The whole log, which grows while its machine runs. It is indexed by offset."""

    cdef readonly bytes torn_tail

    cdef Stretch stretch(self) noexcept:
        return self.tape.whole()

    cdef size_t first_index(self) noexcept:
        return self.tape.base

    cdef object across_gaps(self, index):
        wanted = range(self.stop)[index]
        if not isinstance(index, slice):
            return self.take([wanted])[0]
        if wanted.step != 1:
            return self.take([offset for offset in wanted if self.tape.holds(offset)])
        cdef size_t first = self.tape.place_of(wanted.start)
        return self.part(first, max(self.tape.place_of(wanted.stop), first) - first)

    @property
    def start(self):
        """The first offset."""
        return self.tape.base

    @property
    def stop(self):
        """The offset that the next tuple will have."""
        return self.tape.published()

    @property
    def nbytes(self):
        """Bytes in use: values, index and keys."""
        return self.tape.used_bytes()

    def take(self, offsets):
        """The tuples at these offsets, in this order."""
        from array import array

        cdef bytes packed = (offsets if getattr(offsets, "dtype", None) == "int64" else array("q", offsets)).tobytes()
        cdef const size_t* wanted = <const size_t*><const char*>packed
        cdef size_t index
        cdef Picks picks = Picks.__new__(Picks)
        for index in range(len(packed) // sizeof(size_t)):
            if not self.tape.holds(wanted[index]):
                raise IndexError("log index out of range")
            picks.offsets.push_back(wanted[index])
        return self.picked(picks)

    def survey(self, *, key=..., limit=None):
        """Replay the log through its own topology. `limit` bounds the entries of each state."""
        return survey_of(replayed(self.tape), key, limit)

    def inspect(self, *, key=..., limit=None, holdings=False):
        """A survey, and from the same replay all that it counts, in groups."""
        cdef Observer observer = replayed(self.tape)
        return survey_of(observer, key, limit), groups_of(observer, key, holdings)

    def holdings(self):
        """What each definition of a unit holds, from a replay."""
        return holdings_of(replayed(self.tape))

    def wound_facts(self, offsets):
        """Replay only the tuples at these offsets, and list each fact that a knot winds."""
        return wound_facts_of(self.take(offsets))

    def correlate(self, *, faults=True, limit=None, pairs=True):
        """Join each intention to its terminal answer."""
        most_faults = 0 if not faults else UINT32_MAX if limit is None else limit
        return Correlator(self.tape, most_faults).correlation(pairs)


cdef inline Log new_log(Tape tape, bytes torn_tail):
    cdef Log log = Log.__new__(Log)
    log.tape, log.torn_tail, log.fixed = tape, torn_tail, tape.whole()
    return log


# A view is left out, because Polars would then take it for a list of objects and not for a table.
Sequence.register(Log)
