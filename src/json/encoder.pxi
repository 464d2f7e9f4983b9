# Python values to wire spelling.
#
# Only the exact built-in types and our own classes are taken here, so no Python code runs and nothing
# can change underfoot. The rest is UNUSUAL: `plain_value` turns it into these, or words the error.
#
# Each `put_python` function writes at `out`, the end of the buffer, and returns the new end with room for
# a comma after it, or NULL for what is unusual. So the end stays in a register.

cdef enum Encoding:
    UNUSUAL = -2  # in place of a depth


cdef inline int encode(Buffer buffer, PyObject* value, int level) except -1:
    """Add `value`, which stands inside `level` objects and arrays. Returns its own depth."""
    cdef int deepest = level
    cdef char* end = put_python(buffer, buffer.room(0), value, level, &deepest)
    if end == NULL:
        return UNUSUAL
    buffer.cut(buffer.room_at(end, 0))
    return deepest - level


cdef inline char* put_python(Buffer buffer, char* out, PyObject* value, int level, int* deepest) except? NULL:
    if is_str(value):
        return put_python_string(buffer, out, value)
    if is_int(value):
        return put_python_integer(buffer.room_at(out, NUMBER_BYTES), value)
    if is_float(value):
        out = buffer.room_at(out, 2 * NUMBER_BYTES)
        return put_float(out, float_value(value)) if isfinite(float_value(value)) else NULL
    if is_dict(value):
        return put_python_dict(buffer, out, value, level + 1, deepest)
    return put_python_other(buffer, out, value, level, deepest)


cdef inline char* put_python_string(Buffer buffer, char* out, PyObject* value) except? NULL:
    cdef const char* letters = ascii_data(value)
    cdef size_t size = str_length(value)
    if not (is_ascii(value) and size <= 16 and within_page(letters) and first_to_escape(letters) >= size):
        return put_python_text(buffer, out, value)
    out = buffer.room_at(out, 0)
    out[0] = c'"'
    memcpy(out + 1, letters, 16)
    out[size + 1] = c'"'
    return out + size + 2


cdef char* put_python_text(Buffer buffer, char* out, PyObject* value) except? NULL:
    """A string of any length and letters."""
    cdef Py_ssize_t size = str_length(value)
    cdef const char* letters = ascii_data(value) if is_ascii(value) else str_utf8(value, &size)
    if letters == NULL:
        starved = PyErr_ExceptionMatches(MemoryError)
        PyErr_Clear()
        if starved:
            raise MemoryError
        return NULL  # a lone surrogate
    if is_past_limits(buffer, out + size, 0):
        return NULL
    out = buffer.room_at(out, 0)
    out[0] = c'"'
    out = put_escaped(buffer, out + 1, letters, size)
    out[0] = c'"'
    return out + 1


cdef inline char* put_python_integer(char* out, PyObject* value) noexcept:
    cdef int overflow = 0
    cdef int64_t number = int_signed(value, &overflow)
    if not overflow:
        return put_integer(out, number)
    cdef uint64_t large = int_unsigned(value)
    if PyErr_Occurred():
        PyErr_Clear()
        return NULL
    return put_unsigned(out, large)


cdef inline bint is_past_limits(Buffer buffer, const char* end, int level) noexcept:
    # The exact size is checked once it is known; this stops a value that shares its way to terabytes.
    return level > MAX_DEPTH or <size_t>(end - buffer.start) > 2 * MAX_TUPLE_BYTES


cdef char* put_python_dict(Buffer buffer, char* out, PyObject* record, int level, int* deepest) except? NULL:
    cdef Py_ssize_t position = 0, _index
    cdef PyObject* name = NULL
    cdef PyObject* member = NULL
    if is_past_limits(buffer, out, level):
        return NULL
    deepest[0] = max(deepest[0], level)
    out = put_literal(buffer.room_at(out, 0), b"{")
    for _index in range(dict_size(record)):
        dict_next(record, &position, &name, &member)
        out = put_python_string(buffer, out, name) if is_str(name) else NULL
        if out == NULL:
            return NULL
        out = put_python(buffer, put_literal(out, b":"), member, level, deepest)
        if out == NULL:
            return NULL
        out = put_literal(out, b",")
    return put_literal(buffer.room_at(out - (dict_size(record) > 0), 0), b"}")


cdef char* put_python_list(Buffer buffer, char* out, PyObject* items, int level, int* deepest) except? NULL:
    cdef Py_ssize_t index
    if is_past_limits(buffer, out, level):
        return NULL
    deepest[0] = max(deepest[0], level)
    out = put_literal(buffer.room_at(out, 0), b"[")
    for index in range(sequence_size(items)):
        out = put_python(buffer, out, sequence_items(items)[index], level, deepest)
        if out == NULL:
            return NULL
        out = put_literal(out, b",")
    return put_literal(buffer.room_at(out - (sequence_size(items) > 0), 0), b"]")


cdef char* put_python_other(Buffer buffer, char* out, PyObject* value, int level, int* deepest) except? NULL:
    if is_list(value) or is_tuple(value):
        return put_python_list(buffer, out, value, level + 1, deepest)
    out = buffer.room_at(out, 0)
    if <object>value is None:
        return put_literal(out, b"null")
    if <object>value is True:
        return put_literal(out, b"true")
    if <object>value is False:
        return put_literal(out, b"false")
    if type(<object>value) is LongDecimal:
        return put_long_decimal(buffer, out, (<object>value).spelling)
    if not isinstance(<object>value, Handle):
        return NULL
    cdef const Value* held = &(<Handle>value).value
    if is_past_limits(buffer, out, level + held.depth):
        return NULL
    deepest[0] = max(deepest[0], level + held.depth)
    return put_value(buffer.room_at(out, held.size), held)


cdef char* put_long_decimal(Buffer buffer, char* out, str spelling) except? NULL:
    cdef size_t size = len(spelling)
    if is_past_limits(buffer, out + size, 0):
        return NULL
    return <char*>memcpy(buffer.room_at(out, size), ascii_data(<PyObject*>spelling), size) + size


cdef Value encode_plain(Buffer empty, object value, int level) except *:
    """A value that is known to be within the rules, inside `level` objects and arrays."""
    cdef int depth = encode(empty, <PyObject*>value, level)
    if depth == UNUSUAL:
        raise ValueError("the value is past the limits of a tuple")
    return text_value(empty.start, empty.size, depth)


cdef Value keep_plain(Arena arena, object value, int level=0) except *:
    cdef Buffer buffer = Buffer.__new__(Buffer)
    cdef Value kept = encode_plain(buffer, value, level)
    kept.at = arena.keep(buffer.start, buffer.size)
    return kept


cdef const Text* keep_text(Arena arena, object value) except NULL:
    cdef Value kept = keep_plain(arena, value)
    return keep_hashed(arena, <const char*>kept.at, kept.size)


cdef bint spell_name(Buffer buffer, object name) except -1:
    """Make `buffer` the wire spelling of `name`. False if that is no string that a log can hold."""
    cdef char* end = put_python_string(buffer, buffer.restart(0), <PyObject*>name) if isinstance(name, str) else NULL
    if end != NULL:
        buffer.cut(buffer.room_at(end, 0))
    return end != NULL
