# What knots and descriptors share: an id, and a cell on each key where they hold something.

cdef enum CellState:  # what a survey finds in a cell, in the order of STATES
    ABSORBED
    OPEN_RENDEZVOUS
    STALLED
    WAITING
    KEY_FAILED
    LATE
    LATE_ANSWER
    AT_REST


@cython.internal
cdef class Unit:
    """A knot or a descriptor, as one machine has it registered."""

    cdef uint32_t name
    cdef uint32_t number  # among the machine's units; one that is registered again keeps it
    cdef uint32_t generation  # how often it has been registered again
    cdef size_t cell_size
    cdef Value record  # the payload that registered it
    cdef size_t offset  # of that registration
    cdef int aside_state  # the CellState of its tally
    cdef Unit earlier  # the definition that an upgrade replaced by this one, which keeps the cells that it opened
    cdef bint is_removed  # by an upgrade, as is every earlier definition

    cdef list definitions(self):
        """The latest first."""
        found = [self]
        while (<Unit>found[len(found) - 1]).earlier is not None:
            found.append((<Unit>found[len(found) - 1]).earlier)
        return found

    cdef inline PyObject* definition_of(self, const Cell* cell) noexcept nogil:
        """NULL if it was registered again without an upgrade, which leaves the cell as good as absent."""
        cdef PyObject* unit = <PyObject*>self
        while (<Unit>unit).generation != cell.generation:
            if (<Unit>unit).earlier is None:
                return NULL
            unit = <PyObject*>(<Unit>unit).earlier
        return unit

    cdef inline PyObject* holder(self, Turn turn) noexcept nogil:
        """The definition that has the key in hand: that of its cell, or else this one."""
        cdef Cell* cell = <Cell*>NULL if self.earlier is None else turn.cells.find(turn.row.key, self.number)
        cdef PyObject* unit = <PyObject*>NULL if cell == NULL else self.definition_of(cell)
        return <PyObject*>self if unit == NULL or (<Unit>unit).is_removed else unit

    cdef inline Cell* find_cell(self, Turn turn) noexcept nogil:
        cdef Cell* cell = turn.cells.find(turn.row.key, self.number)
        return cell if cell != NULL and cell.generation == self.generation else NULL

    cdef inline Cell* hold_cell(self, Turn turn) except NULL nogil:
        """The cell of the key in hand, made if need be."""
        cdef Cell* cell = turn.cells.find(turn.row.key, self.number)
        if cell != NULL:
            if cell.generation == self.generation:
                return cell
            turn.cells.close(turn.row.key, cell)
        cell = turn.cells.open(turn.row.key, self.number, self.cell_size, turn.offset)
        cell.generation, cell.flags = self.generation, HOLDING
        return cell

    cdef int drop(self, Turn turn) except -1 nogil:
        """Forget what it holds for the key in hand."""
        cdef Cell* cell = self.find_cell(turn)
        if cell != NULL:
            self.release(cell)
            turn.cells.close(turn.row.key, cell)
        return 0

    cdef void release(self, Cell* cell) noexcept nogil:
        """Give back what a cell holds outside itself."""

    cdef object actor(self, Turn turn):
        return defects.knot(decode_name(turn.names.text(self.name)))

    cdef int refuse(self, Turn turn, str reason, bint too_deep) except -1:
        """What it derived is past a limit."""
        return turn.fail(self, reason, "clew")

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST

    cdef str reason(self, Cell* cell):
        return ""

    cdef int lacks(self, Cell* cell, vector[const Text*]* names) except -1 nogil:
        """Add the names of the slots that the cell waits for."""
        return 0

    cdef bint may_rest(self, Cell* cell) noexcept nogil:
        """Whether nothing need know of the cell until its key is met again."""
        return self.state(cell) == AT_REST and not cell.flags & (EXPIRING | ATTEMPTING)

    cdef int save(self, Saver saver) except -1:
        """What it holds apart from its cells, for a checkpoint."""
        return 0

    cdef int restore(self, Restorer restorer) except -1:
        return 0

    cdef int save_cell(self, Turn turn, Cell* cell, Saver saver) except -1:
        return 0

    cdef int restore_cell(self, Turn turn, uint32_t key, Restorer restorer) except -1:
        return require(False)

    cdef inline Cell* reopen(self, Turn turn, uint32_t key, size_t size, size_t since) except NULL:
        cdef Cell* cell = turn.cells.open_again(key, self.number, size, since)
        cell.generation, cell.flags = self.generation, HOLDING
        return cell


@cython.final
@cython.internal
cdef class Remark(Unit):
    """No unit, but the owner of a tally that a survey lists, such as the faults of one knot."""

    cdef str text

    cdef str reason(self, Cell* cell):
        return self.text
