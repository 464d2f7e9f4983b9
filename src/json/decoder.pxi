# Values in an arena to plain Python values.

cdef enum NameCacheSize:
    CACHED_NAMES = 1024
    LONGEST_CACHED_NAME = 48

# Member names and fact types recur, and a shared str comes with its hash already known.
cdef list NAME_CACHE = [""] * CACHED_NAMES


cdef inline str decode_string(const char* start, size_t size):
    cdef size_t plain = 0, step = 16
    while step == 16:
        step = first_not_plain_ascii(start + 1 + plain)
        plain += step
    if plain != size - 2:
        return decode_any_string(start, size)
    cdef str letters = PyUnicode_New(plain, 127)
    memcpy(<char*>ascii_data(<PyObject*>letters), start + 1, plain)
    return letters


cdef str decode_any_string(const char* start, size_t size):
    if memchr(start, c'\\', size) == NULL:
        return PyUnicode_DecodeUTF8(start + 1, size - 2, NULL)
    cdef Buffer letters = Buffer.__new__(Buffer)
    cdef char* out = letters.room(size)
    cdef const char* at = start + 1
    cdef const char* end = start + size - 1
    cdef const char* escape
    while True:
        escape = <const char*>memchr(at, c'\\', end - at)
        out = put_padded(out, at, (end if escape == NULL else escape) - at)
        if escape == NULL:
            return PyUnicode_DecodeUTF8(letters.start, out - letters.start, NULL)
        out[0] = unescaped(escape)
        out += 1
        at = escape + (6 if escape[1] == c'u' else 2)


cdef inline char unescaped(const char* escape) noexcept nogil:
    """On the wire, only single bytes are escaped."""
    cdef char letter = escape[1]
    if letter == c'u':
        return parse_hex4(escape + 2)
    return (
        c'\n' if letter == c'n' else c'\t' if letter == c't' else c'\r' if letter == c'r'
        else c'\b' if letter == c'b' else c'\f' if letter == c'f' else letter
    )


cdef str decode_name(const Text* name):
    if name.size > LONGEST_CACHED_NAME:
        return decode_string(name.start, name.size)
    cdef size_t place = hash_bytes(name.start, name.size) % CACHED_NAMES
    cdef PyObject* cached = sequence_items(<PyObject*>NAME_CACHE)[place]
    if str_length(cached) == name.size - 2 and memcmp(ascii_data(cached), name.start + 1, name.size - 2) == 0:
        return <str>cached
    cdef str decoded = decode_string(name.start, name.size)
    if len(decoded) == name.size - 2:  # ASCII with no escapes, so its bytes are its spelling
        NAME_CACHE[place] = decoded
    return decoded


cdef object decode_scalar(const char* start, size_t size):
    cdef const char* end = start + size
    cdef Value number = text_value(start, size, 0)
    if start[0] == c'"':
        return decode_string(start, size)
    if start[0] > c'9':
        return True if start[0] == c't' else False if start[0] == c'f' else None
    if not is_integer(start, end):
        return double_of(&number)
    if start[0] == c'-':
        return <int64_t>(-parse_digits(start + 1, end))
    return parse_digits(start, end)


cdef object decode_inner(const char** cursor):
    """The member or item at `cursor`, which moves past it."""
    cdef const char* at = cursor[0]
    cdef Text name
    cdef Value scalar
    cdef dict members
    cdef list items
    if at[0] | 0x20 != c'{':
        scalar = value_at(at)
        cursor[0] = at + scalar.size
        return decode_scalar(at, scalar.size)
    if at[1] | 0x20 == c'}':
        cursor[0] = at + 2
        return {} if at[0] == c'{' else []
    if at[0] == c'[':
        items = []
        while at[0] != c']':
            at += 1
            items.append(decode_inner(&at))
        cursor[0] = at + 1
        return items
    members = {}
    while at[0] != c'}':
        name = Text(at + 1, skip_string(at + 1) - at - 1, 0)
        at += name.size + 2
        members[decode_name(&name)] = decode_inner(&at)
    cursor[0] = at + 1
    return members


cdef object decode(const Value* value):
    cdef const char* at = <const char*>value.at
    cdef const Member* member
    cdef const Link* link
    cdef dict members
    cdef list items
    if value.form == TEXT:
        return decode_inner(&at) if value.depth else decode_scalar(at, value.size)
    if value.form == OBJECT:
        members = {}
        member = <const Member*>value.at
        while member < <const Member*>value.at + value.count:
            members[decode_name(member.name)] = decode(&member.value)
            member += 1
        return members
    if value.form == CHAIN:
        items = [None] * <Py_ssize_t>chain_length(value)
        link = <const Link*>value.at
        while link != NULL:
            items[link.length - 1] = decode(&link.item)
            link = link.previous
        return items
    cdef Buffer joined = Buffer.__new__(Buffer)
    add_value(joined, value)
    return decode_string(joined.start, joined.size)
