# What knots and descriptors share: an id, and a cell on each key where they hold something.

cdef enum CellState:  # what a survey finds in a cell, in the order of STATES
    ABSORBED
    OPEN_RENDEZVOUS
    STALLED
    WAITING
    AT_REST


@cython.internal
cdef class Unit:
    """A knot or a descriptor, as one machine has it registered."""

    cdef uint32_t name
    cdef uint32_t number  # among the machine's units; one that is registered again keeps it
    cdef uint32_t generation  # how often it has been registered again
    cdef size_t cell_size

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

    cdef str label(self, Turn turn):
        return defects.knot_label(decode_name(turn.names.text(self.name)))

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST

    cdef str reason(self, Cell* cell):
        return ""

    cdef int lacks(self, Cell* cell, vector[const Text*]* names) except -1 nogil:
        """Add the names of the slots that the cell waits for."""
        return 0
