# Spelling values out. The caller has made room for `value.size` bytes and the slack.

cdef inline char* put_text(char* out, const Text* text) noexcept nogil:
    return put_padded(out, text.start, text.size)


cdef inline char* put_value(char* out, const Value* value) noexcept nogil:
    if value.form == TEXT:
        return put_padded(out, <const char*>value.at, value.size)
    if value.form == OBJECT:
        return put_object(out, value)
    return put_chain(out, value) if value.form == CHAIN else put_joined(out, value)


cdef char* put_object(char* out, const Value* record) noexcept nogil:
    cdef const Member* members = <const Member*>record.at
    cdef char* end = out + record.size
    cdef size_t at
    out[0] = c'{'
    for at in range(record.count):
        out = put_text(out + 1, members[at].name)
        out[0] = c':'
        out = put_value(out + 1, &members[at].value)
        out[0] = c','
    end[-1] = c'}'
    return end


cdef char* put_chain(char* out, const Value* chain) noexcept nogil:
    """Links run from the last item, so write backwards, mending what each copy spills onto the next."""
    cdef const Link* link = <const Link*>chain.at
    cdef char* after = out + chain.size - 1
    cdef char written[SLACK]
    after[0] = c']'
    while link != NULL:
        memcpy(written, after, SLACK)
        put_value(after - link.item.size, &link.item)
        memcpy(after, written, SLACK)
        after -= link.item.size + 1
        after[0] = c','
        link = link.previous
    out[0] = c'['
    return out + chain.size


cdef inline size_t joined_size(const Value* part) noexcept nogil:
    """Of a string's letters, or of those of a chain of strings with a space between each two."""
    return part.size - 2 - 2 * chain_length(part)


cdef char* put_joined(char* out, const Value* joined) noexcept nogil:
    cdef const Value* parts = <const Value*>joined.at
    cdef char* before = out + joined.size - 1
    cdef const Link* link
    cdef Link only
    cdef size_t at
    before[0] = c'"'
    for at in reversed(range(joined.count)):
        only = Link(NULL, 1, parts[at])
        link = <const Link*>parts[at].at if parts[at].form == CHAIN else &only
        while link != NULL:
            before -= link.item.size - 1
            before[0] = c' '
            memcpy(before + 1, <const char*>link.item.at + 1, link.item.size - 2)
            link = link.previous
    out[0] = c'"'
    return out + joined.size


cdef inline int add_value(Buffer buffer, const Value* value) except -1 nogil:
    buffer.cut(put_value(buffer.room(value.size), value))
    return 0


cdef bytes wire_bytes(const Value* value):
    if value.form == TEXT:
        return (<const char*>value.at)[:value.size]
    cdef Buffer buffer = Buffer.__new__(Buffer)
    add_value(buffer, value)
    return buffer.start[:buffer.size]


cdef inline char* put_escape(char* out, uint8_t byte) noexcept nogil:
    """A quote, a backslash or a control character."""
    cdef const char* short_forms = b"btnufr"  # for 8 to 13
    cdef const char* hex_digits = b"0123456789abcdef"
    out[0] = c'\\'
    out[1] = byte if byte >= 0x20 else short_forms[byte - 8] if 8 <= byte <= 13 else c'u'
    if out[1] != c'u':
        return out + 2
    put_literal(out + 2, b"00")
    out[4] = hex_digits[byte >> 4]
    out[5] = hex_digits[byte & 15]
    return out + 6


cdef inline char* put_escaped(Buffer buffer, char* out, const char* at, size_t size) except NULL nogil:
    """UTF-8, from anywhere, as the inside of a JSON string. This one makes its own room, at the buffer's end."""
    cdef const char* end = at + size
    cdef size_t plain
    out = buffer.room_at(out, size)
    while at < end:
        if end - at >= 16 or within_page(at):
            memcpy(out, at, 16)
            plain = first_to_escape(at)
            if plain >= <size_t>(end - at):
                return out + (end - at)
            if plain == 16:  # a fixed stride, so that steps overlap
                at += 16
                out += 16
                continue
            at += plain
            out += plain
        if <uint8_t>at[0] < 0x20 or at[0] == c'"' or at[0] == c'\\':
            out = put_escape(buffer.room_at(out, end - at + 8), at[0])
        else:
            out[0] = at[0]
            out += 1
        at += 1
    return out
