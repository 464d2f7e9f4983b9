# Joining answers to their intentions, in log order (Volume 03 §4; ruling 17).

cdef enum:  # what a tuple is to an intention
    REASONING
    VERDICT  # a response or a failure
    PUBLICATION
    SOWN_FACT
    SOWN_RECORD

cdef enum:  # in the order of FAULT_CODES
    UID_REUSED
    NO_INTENTION
    SECOND_ANSWER
    WRONG_KEY
    NO_UID
    MALFORMED_RESPONSE

cdef tuple FAULT_CODES = ("uid_reused", "no_intention", "second_answer", "wrong_key", "no_uid", "malformed_response")
cdef uint32_t NOWHERE = UINT32_MAX


cdef struct Intention:
    uint32_t offset
    uint32_t terminal  # the offset of its answer, or NOWHERE
    uint32_t next_open  # of the same identity, by number; it may have been answered since
    uint32_t next_on_key  # likewise, among the Reused of its key


cdef struct Reused:  # the intentions of one key that took an identity while it was open
    uint32_t oldest
    uint32_t newest


cdef struct Thread:  # all the intentions of one identity, by number
    uint32_t oldest_open
    uint32_t newest_open
    uint32_t last_answered
    bint still_sowing  # the last answer began with a stamped tuple, and has had no publication


cdef struct Fault:
    int64_t offset
    int code
    int64_t related


@cython.final
@cython.no_gc
@cython.internal
cdef class Ledger:
    cdef Tape tape
    cdef bint wants_faults
    cdef size_t most_faults
    cdef bint has_service_intentions
    cdef Arena arena
    cdef Buffer identity
    cdef Symbols identities
    cdef Vector threads  # by identity
    cdef Vector intentions
    cdef size_t intention_count
    cdef unordered_map[uint64_t, Reused] reused  # by identity and key
    cdef vector[Fault] faults

    def __cinit__(self, Tape tape, size_t most_faults):
        self.tape = tape
        self.wants_faults = most_faults > 0
        self.most_faults = most_faults
        self.arena = tape.reading_arena()
        self.identity = Buffer.__new__(Buffer)
        self.identities = new_symbols(self.arena)

    cdef object correlation(self, bint pairs):
        from array import array

        cdef size_t offset, number, length = self.tape.published()
        with nogil:
            for offset in range(length):
                self.enter(offset)
        cdef size_t paired = self.intention_count if pairs else 0
        intentions, terminals = array("q", [0]) * paired, array("q", [0]) * paired
        cdef int64_t* offsets = <int64_t*><size_t>intentions.buffer_info()[0]
        cdef int64_t* answers = <int64_t*><size_t>terminals.buffer_info()[0]
        unanswered = array("q")
        cdef const Intention* intention
        for number in range(self.intention_count):
            intention = self.intention(number)
            if intention.terminal == NOWHERE:
                unanswered.append(intention.offset)
            if pairs:
                offsets[number] = intention.offset
                answers[number] = -1 if intention.terminal == NOWHERE else <int64_t>intention.terminal
        faults = [(fault.offset, FAULT_CODES[fault.code], fault.related) for fault in self.faults]
        return Correlation(intentions, terminals, unanswered, faults)

    cdef inline Intention* intention(self, uint32_t number) noexcept nogil:
        return <Intention*>vector_at(&self.intentions, number, sizeof(Intention))

    cdef inline int enter(self, size_t offset) except -1 nogil:
        cdef const Row* row = self.tape.row(offset)
        cdef const Text* name = self.tape.name(row)
        if kind_of(row) == KNOT_READY:
            return 0
        if kind_of(row) == FACT and is_inference(name):
            return self.enter_winding(offset, row, name)
        if kind_of(row) == FACT and is_service(name):
            return self.enter_service(offset, row, name)
        if not self.has_service_intentions and not self.wants_faults:
            return 0
        cdef Value body = body_of(row)
        cdef Identities found = identities_in(&body)
        if kind_of(row) == FACT and found.has_result and found.bind_id.form != ABSENT and found.uid.form != ABSENT:
            self.answer(offset, self.service_identity(&found.uid), PUBLICATION)
        elif found.emitted_by.form != ABSENT:
            self.answer(
                offset, self.service_identity(&found.emitted_by), SOWN_FACT if kind_of(row) == FACT else SOWN_RECORD
            )
        return 0

    cdef int enter_winding(self, size_t offset, const Row* row, const Text* name) except -1 nogil:
        cdef Value data = body_of(row)
        cdef Identities found = identities_in(&data)
        if self.wants_faults and same_text(name, INFERENCE_RESPONSE) and not is_valid_response(&data):
            self.report(offset, MALFORMED_RESPONSE, NOWHERE)
        if found.knot_id.form == ABSENT or found.uid.form == ABSENT:
            return self.report(offset, NO_UID, NOWHERE) if same_text(name, INFERENCE_REQUEST) else 0
        self.identity.size = 0
        self.identity.cut(put_unsigned(self.identity.room(NUMBER_BYTES), row.key))
        add_value(self.identity, &found.knot_id)
        add_value(self.identity, &found.uid)
        cdef Text identity = hashed(self.identity.start, self.identity.size)
        if same_text(name, INFERENCE_REQUEST):
            self.project(offset, identity)
        elif same_text(name, INFERENCE_RESPONSE) or same_text(name, INFERENCE_FAILED):
            self.answer(offset, identity, VERDICT)
        elif same_text(name, INFERENCE_REASONING):
            self.answer(offset, identity, REASONING)
        return 0

    cdef int enter_service(self, size_t offset, const Row* row, const Text* name) except -1 nogil:
        cdef Value data = body_of(row)
        cdef Value bind_id, uid = member_of(&data, UID)
        if self.wants_faults and same_text(name, SERVICE_REQUEST):
            bind_id = member_of(&data, BIND_ID)
            if not (is_string(&uid) and is_string(&bind_id)):
                self.report(offset, NO_UID, NOWHERE)
        if not is_string(&uid):
            return 0
        if same_text(name, SERVICE_REQUEST):
            self.has_service_intentions = True
            self.project(offset, self.service_identity(&uid))
        elif same_text(name, SERVICE_FAILED):
            self.answer(offset, self.service_identity(&uid), VERDICT)
        elif same_text(name, SERVICE_REASONING):
            self.answer(offset, self.service_identity(&uid), REASONING)
        return 0

    cdef inline Text service_identity(self, const Value* uid) noexcept nogil:
        return hashed(<const char*>uid.at, uid.size)

    cdef int project(self, size_t offset, Text identity) except -1 nogil:
        cdef size_t known = self.identities.count
        cdef size_t symbol = self.identities.intern(identity, self.arena)
        cdef Thread* thread = <Thread*>vector_reach(&self.threads, symbol, sizeof(Thread), self.arena)
        cdef uint32_t number = self.intention_count
        cdef Reused* reused
        if symbol == known:
            thread[0] = Thread(NOWHERE, NOWHERE, NOWHERE, False)
        (<Intention*>vector_reach(&self.intentions, number, sizeof(Intention), self.arena))[0] = Intention(
            offset, NOWHERE, NOWHERE, NOWHERE
        )
        self.intention_count += 1
        if thread.oldest_open == NOWHERE:
            thread.oldest_open = number
        else:
            self.report(offset, UID_REUSED, thread.oldest_open)
            self.intention(thread.newest_open).next_open = number
            reused = self.reused_on_key(symbol, offset)
            if reused.oldest == NOWHERE:
                reused.oldest = number
            else:
                self.intention(reused.newest).next_on_key = number
            reused.newest = number
        thread.newest_open = number
        return 0

    cdef Reused* reused_on_key(self, uint64_t symbol, size_t offset) except NULL nogil:
        cdef pair[uint64_t, Reused] entry
        entry.first, entry.second = symbol << 32 | self.tape.row(offset).key, Reused(NOWHERE, NOWHERE)
        return &dereference(self.reused.insert(entry).first).second

    cdef int answer(self, size_t offset, Text identity, int role) except -1 nogil:
        cdef uint32_t symbol = self.identities.find(identity)
        if symbol == NO_SYMBOL:
            return self.report(offset, NO_INTENTION, NOWHERE)
        cdef Thread* thread = <Thread*>vector_at(&self.threads, symbol, sizeof(Thread))
        if role == REASONING or self.close_oldest(symbol, thread, offset, role):
            return 0
        if thread.still_sowing and role != VERDICT:
            if not self.fits(thread.last_answered, offset, role):
                return self.report(offset, WRONG_KEY, thread.last_answered)
            thread.still_sowing = role != PUBLICATION
            return 0
        if thread.oldest_open != NOWHERE:
            return self.report(offset, WRONG_KEY, thread.oldest_open)
        return self.report(offset, SECOND_ANSWER, thread.last_answered)

    cdef bint close_oldest(self, uint32_t symbol, Thread* thread, size_t offset, int role) except -1 nogil:
        cdef uint32_t number = thread.oldest_open
        cdef Reused* reused
        if number != NOWHERE and not self.fits(number, offset, role):
            reused = self.reused_on_key(symbol, offset)
            while self.is_answered(reused.oldest):
                reused.oldest = self.intention(reused.oldest).next_on_key
            number = reused.oldest
        if number == NOWHERE:
            return False
        self.intention(number).terminal = offset
        while self.is_answered(thread.oldest_open):
            thread.oldest_open = self.intention(thread.oldest_open).next_open
        thread.last_answered = number
        thread.still_sowing = role >= SOWN_FACT
        return True

    cdef inline bint is_answered(self, uint32_t number) noexcept nogil:
        return number != NOWHERE and self.intention(number).terminal != NOWHERE

    cdef inline bint fits(self, uint32_t number, size_t offset, int role) noexcept nogil:
        """A registration has no key, so it fits an intention on any."""
        return role == SOWN_RECORD or self.tape.row(self.intention(number).offset).key == self.tape.row(offset).key

    cdef int report(self, size_t offset, int code, uint32_t number) except -1 nogil:
        if self.faults.size() < self.most_faults:
            self.faults.push_back(
                Fault(offset, code, -1 if number == NOWHERE else <int64_t>self.intention(number).offset)
            )
        return 0
