# Python emissions to rows.
#
# A plain dict that holds a fact is checked and encoded here in one pass. Everything else, right or
# wrong, goes through `checked_emission` first.

cdef struct FactParts:  # borrowed from the emission
    PyObject* key  # a str or None
    PyObject* fact_type  # a str
    PyObject* data  # not yet checked


cdef inline bint take_apart(PyObject* emission, FactParts* parts) noexcept:
    cdef Py_ssize_t position = 0, _index
    cdef PyObject* name = NULL
    cdef PyObject* member = NULL
    cdef PyObject* payload = NULL
    if not is_dict(emission) or dict_size(emission) != 3:
        return False
    for _index in range(3):
        dict_next(emission, &position, &name, &member)
        if is_word(name, b"key"):
            parts.key = member
        elif is_word(name, b"payload"):
            payload = member
        elif not (is_word(name, b"kind") and is_word(member, b"domain.fact")):
            return False
    if not is_dict(payload) or dict_size(payload) != 2:
        return False
    position = 0
    for _index in range(2):
        dict_next(payload, &position, &name, &member)
        if is_word(name, b"data"):
            parts.data = member
        elif is_word(name, b"factType"):
            parts.fact_type = member
        else:
            return False
    return is_str(parts.fact_type) and (is_str(parts.key) or parts.key == <PyObject*>None)


cdef inline bint ordinary_row(Tape tape, Buffer buffer, PyObject* emission, Row* row) except -1:
    """False, with the tape untouched, if the emission is anything but a plain and valid fact."""
    cdef FactParts parts = FactParts(NULL, NULL, NULL)
    buffer.size = 0
    if not take_apart(emission, &parts) or encode(buffer, parts.key, 0) == UNUSUAL:
        return False
    cdef Text key = hashed(buffer.start, buffer.size)
    tape.keys.expect(key.hash)
    if encode(buffer, parts.fact_type, 0) == UNUSUAL:
        return False
    cdef size_t data_start = buffer.size
    cdef int depth = encode(buffer, parts.data, 1)
    if depth == UNUSUAL or buffer.start[data_start] != c'{' or buffer.size + FACT_FRAME_BYTES > MAX_TUPLE_BYTES:
        return False
    key.start = buffer.start
    cdef Text name = hashed(buffer.start + key.size, data_start - key.size)
    cdef Value data = text_value(buffer.start + data_start, buffer.size - data_start, depth)
    if same_text(&name, INFERENCE_RESPONSE) and not is_valid_response(&data):
        return False
    row[0] = make_row(FACT, tape.intern_name(name), tape.keys.intern(key, tape.values), data)
    keep_row(tape.values, row)
    return True


cdef tuple parts_of_checked(dict emission):
    """The kind (with WHOLE where it applies), the name and the value of its row."""
    cdef int kind = KINDS.index(emission["kind"])
    cdef dict payload = emission["payload"]
    if kind < KNOT_READY:
        return kind | WHOLE, payload["id"], payload
    name = payload["factType" if kind == FACT else "knotId"]
    if len(payload) > 2:
        return kind | WHOLE, name, payload
    return kind, name, payload["data" if kind == FACT else "understanding"]


cdef Row checked_row(Tape tape, Buffer buffer, dict emission) except *:
    kind, name, value = parts_of_checked(emission)
    spell_name(buffer, name)
    cdef uint32_t name_id = tape.intern_name(hashed(buffer.start, buffer.size))
    spell_key(buffer, emission["key"])
    cdef uint32_t key = tape.keys.intern(hashed(buffer.start, buffer.size), tape.values)
    return make_row(kind, name_id, key, keep_plain(tape.values, value))


cdef Py_ssize_t stage_rows(Tape tape, Buffer buffer, emissions, Vector* rows, size_t start, Arena arena) except -1:
    """Put a row for each emission into `rows` from `start` on, or leave the tape as it was. Returns how many."""
    cdef Mark mark = tape.mark()
    cdef size_t count = 0
    cdef Row* row
    cdef Reply reply
    if not (is_list(<PyObject*>emissions) or is_tuple(<PyObject*>emissions)):
        emissions = emissions_of(emissions)
    try:
        for emission in emissions:
            row = <Row*>vector_reach(rows, start + count, sizeof(Row), arena)
            reply = reply_in(emission)
            if reply is not None and reply.tape is tape:
                reply.place(row)
            elif not ordinary_row(tape, buffer, <PyObject*>emission, row):
                row[0] = checked_row(tape, buffer, checked_emission(emission, count))
            count += 1
            if count % BRIEF_ROWS == 0:
                tape.set_bulk(True)
                arena.bulk = True
                PyErr_CheckSignals()
    except BaseException:
        tape.rewind(&mark)
        raise
    finally:
        buffer.shrink()
    return count
