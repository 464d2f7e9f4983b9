# The service requests that failed and have had no new attempt, with all that one needs (ruling 36).

cdef const Text* IN_DOUBT = word(failures.IN_DOUBT.encode())
cdef const Text* NEST_RETRY = word(failures.RETRY.encode())
cdef const Text* OFFSET = word(b"offset")
cdef const Text* REPEATS = word(failures.REPEATS.encode())
cdef vector[const Text*] REASONS_IN_DOUBT
for _reason in failures.REASONS_IN_DOUBT:
    REASONS_IN_DOUBT.push_back(constant(CONSTANTS, b'"' + _reason.encode()))


cdef struct Setback:
    Setback* newer  # on its key, or in the list of spare ones
    size_t offset  # of the `service.failed`
    Value reason  # absent unless it is a string
    Value request  # the data of what failed
    size_t request_offset  # where that stands
    int64_t request_time  # or NO_TIME
    bint in_doubt  # the call may have worked
    bint is_uncollected  # it counts in the key's tally of those
    bint is_final  # its key has closed since


cdef struct SetbackCell:  # whose owner is SETBACKS
    Cell cell  # the head of every cell
    Setback* oldest  # never NULL
    Setback** end  # the link after the newest


cdef inline bint may_have_worked(const Value* failure, const Value* reason) noexcept nogil:
    cdef Value doubt = member_of(failure, IN_DOUBT)
    cdef const Text* start
    for start in REASONS_IN_DOUBT:
        if reason.size > start.size and memcmp(reason.at, start.start, start.size) == 0:
            return True
    return first_byte(&doubt) == c't'


@cython.final
@cython.no_gc
@cython.internal
cdef class Setbacks:
    cdef Cells cells
    cdef Setback* spare  # linked through `newer`
    cdef size_t count  # on all keys

    cdef inline Setback* oldest_on(self, uint32_t key) noexcept nogil:
        cdef SetbackCell* held = <SetbackCell*>self.cells.find(key, SETBACKS) if self.count else NULL
        return <Setback*>NULL if held == NULL else held.oldest

    cdef int add(
        self, size_t offset, const Row* failure, size_t request_offset, const Row* request, bint is_uncollected
    ) except -1 nogil:
        cdef Value data = body_of(failure)
        cdef Value reason = member_of(&data, REASON)
        if not is_string(&reason):
            reason = absent()
        return self.append(failure.key, Setback(
            NULL, offset, reason, body_of(request), request_offset, time_of(request), may_have_worked(&data, &reason),
            is_uncollected, False,
        ))

    cdef int append(self, uint32_t key, Setback added) except -1 nogil:
        if self.spare == NULL:
            self.spare = <Setback*>self.cells.arena.allocate_zeroed(sizeof(Setback))
        cdef SetbackCell* held = <SetbackCell*>self.cells.find(key, SETBACKS)
        if held == NULL:
            held = <SetbackCell*>self.cells.open(key, SETBACKS, sizeof(SetbackCell), added.offset)
            held.end = &held.oldest
        cdef Setback* setback = self.spare
        self.spare = setback.newer
        setback[0] = added
        held.end[0], held.end = setback, &setback.newer
        self.count += 1
        return 0

    cdef void remove(self, uint32_t key, Setback* setback, Setback* older) noexcept nogil:
        """`older` is the one before it, or NULL."""
        cdef SetbackCell* held = <SetbackCell*>self.cells.find(key, SETBACKS)
        cdef Setback** link = &held.oldest if older == NULL else &older.newer
        link[0] = setback.newer
        if setback.newer == NULL:
            held.end = link
        if held.oldest == NULL:
            self.cells.close(key, &held.cell)
        if setback.is_uncollected:
            self.cells.take_off(key, UNCOLLECTED, 1)
        setback.newer, self.spare = self.spare, setback
        self.count -= 1

    cdef inline void end(self, uint32_t key) noexcept nogil:
        """A key that has closed is not tried again. What no knot collected stays to be seen."""
        cdef Setback* setback = self.oldest_on(key)
        cdef Setback* older = NULL
        cdef Setback* newer
        while setback != NULL:
            setback.is_final, newer = True, setback.newer
            if setback.is_uncollected:
                older = setback
            else:
                self.remove(key, setback, older)
            setback = newer

    cdef bint may_be_retried(self, uint32_t key) noexcept nogil:
        cdef Setback* setback = self.oldest_on(key)
        while setback != NULL and setback.is_final:
            setback = setback.newer
        return setback != NULL

    cdef size_t count_uncollected(self, uint32_t key) noexcept nogil:
        cdef Setback* setback = self.oldest_on(key)
        cdef size_t count = 0
        while setback != NULL:
            count, setback = count + setback.is_uncollected, setback.newer
        return count

    cdef int save(self, uint32_t key, Saver saver) except -1:
        cdef Setback* setback = self.oldest_on(key)
        while setback != NULL:
            saver.number(setback.offset)
            saver.value(present_or(&setback.reason, EMPTY_STRING))
            saver.value(setback.request)
            saver.number(setback.request_offset)
            saver.time(setback.request_time)
            saver.number(setback.in_doubt | setback.is_uncollected << 1 | setback.is_final << 2)
            setback = setback.newer
        return 0

    cdef int restore(self, uint32_t key, Restorer restorer) except -1:
        cdef Setback setback
        cdef int flags
        while restorer.span.at < restorer.span.end:
            setback.newer = NULL
            setback.offset = restorer.offset()
            setback.reason = restorer.string()
            setback.request = restorer.value()
            setback.request_offset = restorer.offset()
            setback.request_time = restorer.time(MAX_TIME)
            flags = restorer.number(7)
            setback.in_doubt, setback.is_uncollected, setback.is_final = flags & 1, flags >> 1 & 1, flags >> 2
            require(first_byte(&setback.request) == c'{')
            self.append(key, setback)
        return 0


cdef int find_heritage(Arena arena, const Setback* setback, Value* repeats) except -1 nogil:
    """What a new attempt says that it repeats, so as to have the same idempotency key; or absent."""
    repeats[0] = member_of(&setback.request, REPEATS) if setback.in_doubt else absent()
    if repeats.form != ABSENT or not setback.in_doubt:
        return 0
    cdef size_t count = 2 + (setback.request_time != NO_TIME)
    cdef Member* members = new_members(arena, count)
    members[0] = Member(DATA, setback.request)
    members[1].name, members[count - 1].name = AT, OFFSET
    if count == 3:
        keep_integer(arena, setback.request_time, &members[1].value)
    keep_integer(arena, setback.request_offset, &members[count - 1].value)
    repeats[0] = object_over(members, count)
    return 0


cdef inline int keep_integer(Arena arena, int64_t number, Value* kept) except -1 nogil:
    cdef char* start = arena.allocate(NUMBER_BYTES)
    start[0] = c'-'
    kept[0] = text_value(start, put_unsigned(start + (number < 0), -number if number < 0 else number) - start, 0)
    return 0
