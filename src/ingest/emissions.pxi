# Python emissions to rows.
#
# A plain dict that holds a fact or a registration is checked and encoded here in one pass. Everything else, right or
# wrong, goes through `checked_emission` first.

cdef struct FactParts:  # borrowed from the emission
    PyObject* key  # a str or None
    PyObject* fact_type  # a str
    PyObject* data  # not yet checked
    int64_t at  # or NO_TIME


cdef inline bint take_apart(PyObject* emission, FactParts* parts) noexcept:
    cdef Py_ssize_t position = 0, _index
    cdef PyObject* name = NULL
    cdef PyObject* member = NULL
    cdef PyObject* payload = NULL
    cdef int overflow = 0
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
    if not is_dict(payload) or not 2 <= dict_size(payload) <= 3:
        return False
    position = 0
    for _index in range(dict_size(payload)):
        dict_next(payload, &position, &name, &member)
        if is_word(name, b"data"):
            parts.data = member
        elif is_word(name, b"factType"):
            parts.fact_type = member
        elif is_word(name, b"at") and is_int(member):
            parts.at = int_signed(member, &overflow)
            if overflow or within_years(parts.at) == NO_TIME:
                return False
        else:
            return False
    if parts.fact_type == NULL or parts.data == NULL:
        return False
    return is_str(parts.fact_type) and (is_str(parts.key) or parts.key == <PyObject*>None)


cdef inline bint ordinary_row(Tape tape, Buffer buffer, PyObject* emission, Row* row) except -1:
    """False, with the tape untouched, if the emission is anything but a plain and valid fact."""
    cdef FactParts parts = FactParts(NULL, NULL, NULL, NO_TIME)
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
    keep_row_at(tape.values, row, parts.at)
    return True


cdef bint ordinary_record(Tape tape, Buffer buffer, emission, Row* row) except -1:
    """Likewise, for a registration. Whether a unit can be built from it is the registrar's question."""
    buffer.size = 0
    if not is_dict(<PyObject*>emission) or len(<dict>emission) != 3:
        return False
    cdef int depth = encode(buffer, <PyObject*>emission, -1)
    if depth == UNUSUAL or buffer.size > MAX_TUPLE_BYTES:
        return False
    cdef Value whole = text_value(buffer.start, buffer.size, depth)
    cdef Value kind = member_of(&whole, KIND), key = member_of(&whole, KEY), payload = member_of(&whole, PAYLOAD)
    cdef Value unit_id = member_of(&payload, ID), strategy
    cdef bint is_knot = spelled_as(&kind, KIND_TEXTS[<int>KNOT_DEFINED])
    if not (is_string(&unit_id) and spelled_as(&key, JSON_NULL)):
        return False
    if is_knot:
        strategy = member_of(&payload, STRATEGY)
        if not is_string(&strategy) or member_of(&payload, CONFIG).form == ABSENT:
            return False
    elif not spelled_as(&kind, KIND_TEXTS[<int>DESCRIPTOR_DEFINED]) or member_of(&payload, OPERATOR).form == ABSENT:
        return False
    cdef uint32_t name = tape.intern_name(hashed(<const char*>unit_id.at, unit_id.size))
    row[0] = make_row((KNOT_DEFINED if is_knot else DESCRIPTOR_DEFINED) | WHOLE, name, NULL_KEY, payload)
    keep_row(tape.values, row)
    return True


cdef str name_in(dict emission):
    """What the row of a checked emission is named by."""
    return emission["payload"][("id", "id", "knotId", "factType")[KINDS.index(emission["kind"])]]


cdef Row keep_checked(Arena arena, uint32_t name, uint32_t key, dict emission) except *:
    cdef int kind = KINDS.index(emission["kind"])
    cdef dict payload = emission["payload"]
    at = time_in(payload) if kind == FACT else None
    if kind < KNOT_READY or len(payload) > 2 + (at is not None):
        kind, value = kind | WHOLE, payload
    else:
        value = payload["data" if kind == FACT else "understanding"]
    cdef Buffer buffer = Buffer.__new__(Buffer)
    cdef Row row = make_row(kind, name, key, encode_plain(buffer, value, 0))
    keep_row_at(arena, &row, NO_TIME if at is None else at)
    return row


cdef Row checked_row(Tape tape, Buffer buffer, dict emission) except *:
    spell_name(buffer, name_in(emission))
    cdef uint32_t name = tape.intern_name(hashed(buffer.start, buffer.size))
    spell_key(buffer, emission["key"])
    return keep_checked(tape.values, name, tape.keys.intern(hashed(buffer.start, buffer.size), tape.values), emission)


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
            elif not (
                ordinary_row(tape, buffer, <PyObject*>emission, row) or ordinary_record(tape, buffer, emission, row)
            ):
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
