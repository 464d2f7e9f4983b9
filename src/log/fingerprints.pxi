# What the record of sources asks of the core: facts known by their content, and chosen one by one.
#
# Fingerprints are stored, so their definition never changes. The reference states it.

cdef enum FingerprintSize:
    FINGERPRINT_BYTES = 8
    SHORT_NUMBER_BYTES = 16  # no longer than this and with no exponent, a decimal is its float's own spelling

# Each holds a byte that UTF-8 never does, so no text can cancel one.
cdef uint64_t TEXT_SALT = 0xA0761DFF78BD642FULL
cdef uint64_t ARRAY_SALT = 0xE7037ED1A0FF28DBULL
cdef uint64_t OBJECT_SALT = 0x8EBCFFF09C88C6E3ULL


def fingerprints(Rows rows not None):
    """Eight bytes for each fact, which stand for its key and its payload as JSON values."""
    cdef Stretch stretch = rows.stretch()
    cdef bytearray result = bytearray(stretch.count * FINGERPRINT_BYTES)
    cdef char* out = PyByteArray_AS_STRING(result)
    cdef Buffer line = Buffer.__new__(Buffer), respelled = Buffer.__new__(Buffer)
    cdef vector[uint64_t] types  # by name: the fingerprint of the member "factType", once it is known
    cdef uint64_t fingerprint
    cdef size_t index
    types.resize(load_acquire(&rows.tape.name_count))
    with nogil:
        for index in range(stretch.count):
            fingerprint = of_row(rows.tape, rows.tape.row(offset_in(&stretch, index)), types.data(), line, respelled)
            memcpy(out + index * FINGERPRINT_BYTES, &fingerprint, FINGERPRINT_BYTES)
    return result


def chosen(Rows rows not None, mask):
    """The items whose byte in `mask` is not zero."""
    cdef Stretch stretch = rows.stretch()
    cdef Arena arena = rows.tape.reading_arena()
    cdef bytes flags = bytes(mask)
    cdef const char* wanted = flags
    cdef size_t index, count = 0
    if <size_t>len(flags) != stretch.count:
        raise ValueError(f"expected a mask of {stretch.count} bytes, found {len(flags)}")
    arena.bulk = stretch.count >= LONG_ROWS
    cdef size_t* offsets = <size_t*>arena.allocate_aligned((stretch.count - flags.count(0) + 1) * sizeof(size_t))
    for index in range(stretch.count):
        offsets[count] = offset_in(&stretch, index)
        count += wanted[index] != 0
    return rows.over(arena, Stretch(offsets, 0, count))


def lines_without_offsets(LogView view not None):
    """The tuples as lines of emissions."""
    cdef Stretch stretch = view.stretch()
    cdef Buffer lines = Buffer.__new__(Buffer)
    cdef size_t size = size_of_lines(view.tape, &stretch, False)
    put_lines(lines.room(size), view.tape, &stretch, False)
    return lines.start[:size]


cdef inline uint64_t of_row(
    Tape tape, const Row* row, uint64_t* types, Buffer line, Buffer respelled
) except? 0 nogil:
    cdef const Text* key = tape.keys.text(row.key)
    cdef const char* at = <const char*>row.value.at
    cdef uint64_t members
    if row.tag & (WHOLE | KIND_MASK) != FACT or row.value.form != TEXT:  # unusual, or not yet spelled
        tape.put_line(line.restart(tape.line_size(row, -1)), row, -1)
        at = skip_string(line.start + 8) + 7 + key.size + 11  # {"kind": ,"key": ,"payload":
        return of_text(key.start, key.size, of_container(&at, respelled))
    if types[name_of(row)] == 0:
        line.cut(put_text(put_literal(line.restart(11 + tape.name(row).size), b'"factType":'), tape.name(row)))
        types[name_of(row)] = of_text(line.start, line.size, 0)
    cdef uint64_t data = of_flat_object(at, row.value.size, respelled) if row.value.depth == 1 else 0
    if data == 0:
        data = of_container(&at, respelled)
    members = types[name_of(row)] + of_text(DATA_NAME.start, DATA_NAME.size, data)
    if row.tag & TIMED:
        line.cut(put_integer(put_literal(line.restart(NUMBER_BYTES), b'"at":'), time_of(row)))
        members += of_text(line.start, line.size, 0)
    return of_text(key.start, key.size, fold_multiply(members ^ OBJECT_SALT, TEXT_SALT))


cdef const Text* DATA_NAME = constant(CONSTANTS, b'"data":')


cdef inline uint64_t of_flat_object(const char* start, size_t size, Buffer respelled) except? 0 nogil:
    """As `of_container`, but by the commas of sixteen bytes at a time; or 0 if it meets an escape."""
    cdef const char* end = start + size - 1
    cdef const char* member = start + 1
    cdef const char* at = member
    cdef const char* comma
    cdef unsigned outside, commas, marks, before, inside = 0
    cdef bint is_marked = False
    cdef uint64_t total = 0
    while at < end:
        outside = ~quoted_bits(at, inside)
        inside = 0 if outside & 0x8000 else 0xFFFF
        outside &= (1u << min(end - at, 16)) - 1
        if bits_equal(at, c'\\'):
            return 0
        commas, marks = outside & bits_equal(at, c','), outside & (bits_equal(at, c'.') | bits_equal(at, c'e'))
        while commas:
            comma, before = at + trailing_zeros(commas), commas ^ (commas - 1)
            total += of_flat_member(member, comma, is_marked or marks & before != 0, respelled)
            member, commas, marks, is_marked = comma + 1, commas & ~before, marks & ~before, False
        is_marked |= marks != 0
        at += 16
    if member == end:
        return 0
    return fold_multiply((total + of_flat_member(member, end, is_marked, respelled)) ^ OBJECT_SALT, TEXT_SALT)


cdef inline uint64_t of_flat_member(
    const char* start, const char* end, bint is_marked, Buffer respelled
) except? 0 nogil:
    """It is marked if its value is no string, and has a point or an "e"."""
    cdef const char* value = end - 1
    if not is_marked:
        return of_text(start, end - start, 0)
    while value[-1] != c':':
        value -= 1
    return of_other_scalar(start, value, end, respelled)


cdef uint64_t of_container(const char** position, Buffer respelled) except? 0 nogil:
    """Of the object or array at `position`, which moves past it. Members are summed, so their order is lost."""
    cdef const char* at = position[0]
    cdef const char* start
    cdef const char* value
    cdef bint is_object = at[0] == c'{'
    cdef uint64_t part, total = 0
    at += at[1] | 0x20 == c'}'
    while at[0] | 0x20 != c'}':
        start = at + 1
        at = value = skip_string(start) + 1 if is_object else start
        if value[0] == c'"':
            at = skip_string(value)
            part = of_text(start, at - start, 0)
        elif value[0] | 0x20 == c'{':
            part = of_container(&at, respelled)
            part = of_text(start, value - start, part)
        else:
            at = skip_digits(value + 1)
            if at[0] == c',' or at[0] | 0x20 == c'}':
                part = of_text(start, at - start, 0)
            else:
                at = value + value_at(value).size
                part = of_other_scalar(start, value, at, respelled)
        total = total + part if is_object else fold_multiply(total ^ ARRAY_SALT, part ^ TEXT_SALT)
    position[0] = at + 1
    return fold_multiply(total ^ (OBJECT_SALT if is_object else ARRAY_SALT), TEXT_SALT)


cdef inline uint64_t of_other_scalar(
    const char* start, const char* value, const char* end, Buffer respelled
) except? 0 nogil:
    """A word, or a decimal, which counts as its float, and as the integer if it is whole."""
    cdef double number = 0
    cdef char* out
    if value[0] <= c'9' and (end - value > SHORT_NUMBER_BYTES or bits_equal(value, c'e') & ((1 << (end - value)) - 1)):
        parse_double(value, end, &number)
        out = put_padded(respelled.restart(value - start + 2 * NUMBER_BYTES), start, value - start)
        start, end = respelled.start, put_float(out, number)
    return of_text(start, end - start - 2 * (end[-2] == c'.' and end[-1] == c'0'), 0)


cdef inline uint64_t of_text(const char* padded, size_t size, uint64_t state) noexcept nogil:
    """Sixteen bytes at a time, the last of them filled with zeros."""
    state ^= OBJECT_SALT
    while size > 16:
        state = fold_multiply(load8(padded) ^ TEXT_SALT, load8(padded + 8) ^ state)
        padded += 16
        size -= 16
    cdef const char* keep = LEADING_ONES + 16 - size
    return fold_multiply(load8(padded) & load8(keep) ^ TEXT_SALT, load8(padded + 8) & load8(keep + 8) ^ state)


cdef const char* LEADING_ONES = constant(CONSTANTS, b"\xff" * 16 + b"\0" * 16).start
