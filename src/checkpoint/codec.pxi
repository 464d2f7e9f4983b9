# The bytes of a checkpoint: numbers of seven bits a byte, and blobs, which are a size and so many bytes.
#
# A value is a blob of its wire spelling, and an absent one is empty. Nothing that is read is trusted.

cdef struct Span:  # bytes that may lie in a mapped file, so with no slack after them
    const char* at  # the next to read
    const char* end  # after the last


cdef inline Span text_span(const Text* text) noexcept nogil:
    return Span(text.start, text.start + text.size)


cdef inline int require(bint holds) except -1 nogil:
    if not holds:
        with gil:
            raise checkpoints.unsound()
    return 0


cdef inline int read_number(Span* span, uint64_t* number) except -1 nogil:
    cdef int shift = 0
    number[0] = 0
    while True:
        require(span.at < span.end and shift < 63)
        number[0] |= <uint64_t>(span.at[0] & 0x7F) << shift
        span.at, shift = span.at + 1, shift + 7
        if not span.at[-1] & 0x80:
            return 0


cdef inline int read_blob(Span* span, Span* blob) except -1 nogil:
    cdef uint64_t size = 0
    read_number(span, &size)
    require(size <= <uint64_t>(span.end - span.at))
    blob[0] = Span(span.at, span.at + size)
    span.at += size
    return 0


cdef inline char* put_number(char* out, uint64_t number) noexcept nogil:
    while number >= 0x80:
        out[0], out, number = number & 0x7F | 0x80, out + 1, number >> 7
    out[0] = number
    return out + 1


@cython.final
@cython.no_gc
@cython.internal
cdef class Saver:
    cdef Buffer buffer

    def __cinit__(self):
        self.buffer = Buffer.__new__(Buffer)
        self.buffer.room(0)

    cdef inline int number(self, uint64_t number) except -1:
        self.buffer.cut(put_number(self.buffer.room(10), number))
        return 0

    cdef inline int time(self, int64_t at) except -1:
        return self.number(0 if at == NO_TIME else at - MIN_TIME + 1)

    cdef inline int blob(self, const char* start, size_t size) except -1:
        self.number(size)
        self.buffer.cut(<char*>memcpy(self.buffer.room(size), start, size) + size)
        return 0

    cdef inline int value(self, Value value) except -1:
        cdef char spelled[NUMBER_BYTES + 2 * SLACK]
        if value.form >= NATURAL:
            return self.blob(spelled, put_binary(spelled, &value) - spelled)
        self.number(value.size)
        return 0 if value.form == ABSENT else add_value(self.buffer, &value)

    cdef int chain(self, const Value* chain) except -1:
        """Item by item, since the whole may be larger than any tuple. It may be absent."""
        cdef vector[const Link*] links
        cdef const Link* link = <const Link*>chain.at
        while link != NULL:
            links.push_back(link)
            link = link.previous
        self.number(links.size())
        while not links.empty():
            self.value(links.back().item)
            links.pop_back()
        return 0

    cdef inline Py_ssize_t begin_blob(self) except -1:
        """Returns the mark for `end_blob`."""
        self.buffer.add_byte(0)
        return self.buffer.size

    cdef inline int end_blob(self, size_t mark) except -1:
        cdef size_t size = self.buffer.size - mark
        cdef char digits[10]
        cdef size_t more = put_number(digits, size) - digits - 1
        if more:
            self.buffer.cut(self.buffer.room(more) + more)
            memmove(self.buffer.start + mark + more, self.buffer.start + mark, size)
        memcpy(self.buffer.start + mark - 1, digits, more + 1)
        return 0

    cdef bytes saved(self):
        return self.buffer.start[:self.buffer.size]


@cython.final
@cython.no_gc
@cython.internal
cdef class Restorer:
    cdef Span span
    cdef Arena arena  # for the values that it reads
    cdef size_t length  # of the log; every offset is less
    cdef Buffer source
    cdef Buffer spelled
    cdef Scanner scanner

    def __cinit__(self):
        self.source, self.spelled = Buffer.__new__(Buffer), Buffer.__new__(Buffer)

    cdef inline int64_t number(self, uint64_t most=NEVER) except -1:
        cdef uint64_t number = 0
        read_number(&self.span, &number)
        require(number <= most)
        return number

    cdef inline int64_t offset(self) except -1:
        cdef size_t offset = self.number()
        require(offset < self.length)
        return offset

    cdef inline int64_t time(self, int64_t latest) except? -1:
        cdef int64_t number = self.number(latest - MIN_TIME + 1)
        return number - 1 + MIN_TIME if number else NO_TIME

    cdef Value scanned(self) except *:
        """The next value, which lasts until the one after it is read."""
        cdef Span blob
        cdef Value value = absent()
        read_blob(&self.span, &blob)
        cdef size_t size = blob.end - blob.at
        if size == 0:
            return value
        require(size < SATURATED_SIZE)
        cdef char* source = <char*>memcpy(self.source.restart(size + 1), blob.at, size)
        cdef char* out = self.spelled.restart(size + 8 * NUMBER_BYTES)
        source[size] = c'\n'
        self.scanner.source_end, self.scanner.out_end = source + size, out + size + 4 * NUMBER_BYTES
        if scan_body(&self.scanner, source, out, 0, &value).source == source + size:
            return value
        self.spelled.size = 0
        return encode_plain(self.spelled, checkpoints.value_of(source[:size]), 0)

    cdef inline Value value(self) except *:
        cdef Value value = self.scanned()
        if value.form != ABSENT:
            value.at = self.arena.keep(<const char*>value.at, value.size)
        return value

    cdef inline Value string(self) except *:
        cdef Value value = self.value()
        require(is_string(&value))
        return value

    cdef Value chain(self, bint of_strings) except *:
        cdef Value item, chain = absent()
        cdef int64_t _index
        for _index in range(self.number()):
            item = self.string() if of_strings else self.value()
            require(item.form != ABSENT)
            append_item(self.arena, &chain, item)
        return chain

    cdef int64_t key(self, Tape tape) except -1:
        cdef Value key = self.scanned()
        require(is_string(&key) or spelled_as(&key, JSON_NULL))
        return tape.keys.intern(hashed(<const char*>key.at, key.size), tape.values)

    cdef inline Span enter_blob(self) except *:
        """Read only the next blob from now on. Returns what follows it, for `leave_blob`."""
        cdef Span rest = self.span
        read_blob(&rest, &self.span)
        return rest

    cdef inline int leave_blob(self, Span rest) except -1:
        require(self.span.at == self.span.end)
        self.span = rest
        return 0
