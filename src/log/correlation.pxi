# Every intention of a log joined to its answer, and the tuples that break the protocol (ruling 17).

cdef enum Backlog:
    LONG_STREAK = 4096  # requests in a row with no answer, as in an outage


cdef struct LastAnswer:  # to any intention of one identity
    int64_t intention  # its offset, or NOWHERE
    bint sowing  # the answer began with a stamped tuple, and has had no publication


@cython.final
@cython.no_gc
@cython.internal
cdef class Correlator:
    cdef Tape tape
    cdef Intentions open
    cdef vector[int64_t] intentions  # their offsets, if pairs are wanted
    cdef vector[int64_t] terminals  # for each, that of its answer
    cdef size_t streak  # requests since the last answer
    cdef vector[int64_t] backlog  # those past a long streak, which enter `open` only if an answer ever comes
    cdef list faults
    cdef size_t faults_wanted  # how many more; the rest serves only to find them
    cdef Buffer identity
    cdef Symbols identities
    cdef Vector last_answers  # by identity

    def __cinit__(self, Tape tape, size_t most_faults):
        self.tape, self.faults, self.faults_wanted = tape, [], most_faults
        self.open = new_intentions(tape.reading_arena())
        self.identity, self.identities = Buffer.__new__(Buffer), new_symbols(self.open.arena)

    cdef object correlation(self, bint pairs):
        from array import array

        cdef Stretch whole = self.tape.whole()
        cdef size_t index
        with nogil:
            for index in range(whole.count):
                self.enter(offset_in(&whole, index), pairs)
        intentions, terminals = array("q"), array("q")
        intentions.frombytes((<char*>self.intentions.data())[:8 * self.intentions.size()])
        terminals.frombytes((<char*>self.terminals.data())[:8 * self.terminals.size()])
        unanswered = array("q", self.open.offsets(BY_AGE, NULL_KEY))
        unanswered.frombytes((<char*>self.backlog.data())[:8 * self.backlog.size()])
        return Correlation(intentions, terminals, unanswered, self.faults)

    cdef inline int enter(self, size_t offset, bint pairs) except -1 nogil:
        cdef const Row* row = self.tape.row(offset)
        cdef Part part = part_played(row, self.tape.name(row), self.open.service_count or self.faults_wanted)
        if self.faults_wanted and kind_of(row) == FACT:
            self.check_form(offset, row, &part)
        if part.role == UNRELATED:
            return 0
        cdef int64_t answered = self.take(offset, &part)
        if pairs and part.role == REQUEST:
            self.intentions.push_back(offset)
            self.terminals.push_back(NOWHERE)
        elif pairs and answered != NOWHERE:
            place = lower_bound(self.intentions.begin(), self.intentions.end(), answered)
            self.terminals[place - self.intentions.begin()] = offset
        return self.check_order(offset, &part, answered) if self.faults_wanted else 0

    cdef inline int64_t take(self, size_t offset, const Part* part) except -2 nogil:
        cdef const Row* row
        cdef Part request
        cdef size_t at
        self.streak = self.streak + 1 if part.role == REQUEST else 0
        # Publications are looked for only while a service's intention is in `open`, so the first must go there.
        if self.streak > LONG_STREAK and not self.faults_wanted and (part.knot.size or self.open.service_count):
            self.backlog.push_back(offset)
            return NOWHERE
        for at in range(self.backlog.size()):
            row = self.tape.row(self.backlog[at])
            request = part_played(row, self.tape.name(row), False)
            self.open.take(self.backlog[at], &request)
        self.backlog.clear()
        return self.open.take(offset, part)

    cdef inline int check_form(self, size_t offset, const Row* row, const Part* part) except -1 nogil:
        cdef const Text* name = self.tape.name(row)
        cdef Value owner, data = body_of(row)
        if same_text(name, INFERENCE_RESPONSE) and not is_valid_response(&data):
            self.report(offset, b"malformed_response", NOWHERE)
        elif same_text(name, INFERENCE_REQUEST) or same_text(name, SERVICE_REQUEST):
            owner = member_of(&data, KNOT_ID if is_inference(name) else BIND_ID)
            if part.role == UNRELATED or not is_string(&owner):
                self.report(offset, b"no_uid", NOWHERE)
        return 0

    cdef int check_order(self, size_t offset, const Part* part, int64_t answered) except -1 nogil:
        cdef OpenIntention* oldest = self.open.find(part, True)
        if part.role == REQUEST:
            return 0 if oldest.offset == offset else self.report(offset, b"uid_reused", oldest.offset)
        cdef LastAnswer* last = self.last_answer(part)
        if answered != NOWHERE:
            last[0] = LastAnswer(answered, part.role >= SOWN_FACT)
        elif oldest == NULL and last.intention == NOWHERE:
            self.report(offset, b"no_intention", NOWHERE)
        elif last.sowing and part.role > VERDICT:
            if part.role != SOWN_RECORD and self.tape.row(last.intention).key != part.key:
                return self.report(offset, b"wrong_key", last.intention)
            last.sowing = part.role != PUBLICATION
        elif part.role != REASONING:
            if oldest != NULL:
                return self.report(offset, b"wrong_key", oldest.offset)
            self.report(offset, b"second_answer", last.intention)
        return 0

    cdef LastAnswer* last_answer(self, const Part* part) except NULL nogil:
        self.identity.size = 0
        self.identity.add(part.uid.start, part.uid.size)
        if part.knot.size:
            self.identity.add(part.knot.start, part.knot.size)
            self.identity.cut(put_unsigned(self.identity.room(NUMBER_BYTES), part.key))
        cdef size_t known = self.identities.count
        cdef size_t symbol = self.identities.intern(hashed(self.identity.start, self.identity.size), self.open.arena)
        cdef void* last = vector_reach(&self.last_answers, symbol, sizeof(LastAnswer), self.open.arena)
        if symbol == known:
            (<LastAnswer*>last)[0] = LastAnswer(NOWHERE, False)
        return <LastAnswer*>last

    cdef int report(self, size_t offset, const char* code, int64_t related) except -1 with gil:
        if self.faults_wanted:
            self.faults_wanted -= 1
            self.faults.append((offset, code.decode(), related))
        return 0
