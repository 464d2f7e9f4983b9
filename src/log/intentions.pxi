# The intentions that await an answer, and what a tuple is to them (Volume 03 §4; ruling 17).

cdef enum Role:
    UNRELATED
    REQUEST
    REASONING
    VERDICT  # a response or a failure; this and the rest are answers
    PUBLICATION
    SOWN_FACT
    SOWN_RECORD  # it has no key, so it fits an intention on any

cdef enum Ring:  # an open intention is in one list of each sort, oldest first
    BY_AGE
    BY_KEY
    BY_IDENTITY

cdef int64_t NOWHERE = -1


cdef struct Part:  # that a tuple plays
    int role  # a Role
    uint32_t key  # the tuple's
    Text uid  # its hash is that of the whole identity
    Text knot  # winding uids recur, so this and the key belong to their identity; empty for a service's


cdef struct OpenIntention:
    size_t offset  # of the request
    Part part  # that the request plays
    OpenIntention* older[3]  # by Ring; that of the oldest is the newest
    OpenIntention* newer[3]  # by Ring; NULL for the newest


cdef inline bint is_intention_type(const Text* name) noexcept nogil:
    return same_text(name, INFERENCE_REQUEST) or same_text(name, SERVICE_REQUEST)


cdef inline bint is_intention(Tape tape, const Row* row) noexcept nogil:
    return tape.may_be_protocol(row) and is_intention_type(tape.name(row))


cdef inline bint read_opening(const Value* data, bint winding, bint service, Identities* found) noexcept nogil:
    """What a machine writes begins with its owner and uid. False if those do not settle the part that a fact plays."""
    cdef const char* start = <const char*>data.at
    cdef const Member* members = <const Member*>data.at
    cdef const char* at
    cdef Value owner
    if data.form == OBJECT:
        if data.count < 2 or members[0].name != (KNOT_ID if winding else BIND_ID) or members[1].name != UID:
            return False
        found.knot_id, found.uid = members[0].value, members[1].value
        return (winding or service) and is_string(&found.knot_id) and is_string(&found.uid)
    if not (starts_with(start, b'{"knotId":"') if winding else starts_with(start, b'{"bindId":"')):
        return False
    at = skip_string(start + 10)
    owner = text_value(start + 10, at - start - 10, 0)
    if not starts_with(at, b',"uid":"'):
        return False
    start, at = at + 7, skip_string(at + 7)
    found.knot_id = found.bind_id = owner
    found.uid, found.has_result = text_value(start, at - start, 0), starts_with(at, b',"result":')
    return winding or service or found.has_result


cdef inline Part part_played(const Row* row, const Text* name, bint sees_answers) noexcept nogil:
    """Without `sees_answers`, publications and what was sown are passed over, which spares a look into each fact."""
    cdef Part part = Part(UNRELATED, row.key, Text(NULL, 0, 0), Text(NULL, 0, 0))
    cdef bint winding = kind_of(row) == FACT and is_inference(name), service = kind_of(row) == FACT and is_service(name)
    if kind_of(row) == KNOT_READY or not (winding or service or sees_answers):
        return part
    cdef Value body = body_of(row)
    cdef Identities found
    if kind_of(row) != FACT or not read_opening(&body, winding, service, &found):
        found = identities_in(&body)
    if winding or service:
        if same_text(name, INFERENCE_REQUEST) or same_text(name, SERVICE_REQUEST):
            part.role = REQUEST
        elif same_text(name, INFERENCE_REASONING) or same_text(name, SERVICE_REASONING):
            part.role = REASONING
        elif same_text(name, INFERENCE_RESPONSE) or same_text(name, INFERENCE_FAILED if winding else SERVICE_FAILED):
            part.role = VERDICT
    elif kind_of(row) == FACT and found.has_result and found.bind_id.form != ABSENT and found.uid.form != ABSENT:
        part.role = PUBLICATION
    else:
        part.role, found.uid = SOWN_FACT if kind_of(row) == FACT else SOWN_RECORD, found.emitted_by
    if found.uid.form == ABSENT or (winding and found.knot_id.form == ABSENT):
        part.role = UNRELATED
        return part
    part.uid = hashed(<const char*>found.uid.at, found.uid.size)
    if winding:
        part.knot = text_of(&found.knot_id)
        part.uid.hash ^= fold_multiply(hash_bytes(part.knot.start, part.knot.size) + row.key, HASH_KEY_A)
    return part


cdef inline bint concerns(const Part* ours, const Part* theirs, bint on_any_key) noexcept nogil:
    if not same_text(&ours.uid, &theirs.uid) or ours.knot.size != theirs.knot.size:
        return False
    if ours.knot.size:
        return ours.key == theirs.key and same_text(&ours.knot, &theirs.knot)
    return on_any_key or ours.key == theirs.key


@cython.final
@cython.no_gc
@cython.internal
cdef class Intentions:
    """It holds only those that are open, and reuses the memory of the rest."""

    cdef Arena arena
    cdef OpenIntention* oldest  # heads the one list BY_AGE
    cdef OpenIntention** buckets  # for each, the head of a list BY_KEY and of one BY_IDENTITY
    cdef size_t bucket_count  # zero or a power of two
    cdef OpenIntention* spare  # linked through `newer[<int>BY_AGE]`
    cdef size_t count
    cdef size_t service_count

    cdef inline int64_t enter(self, Tape tape, size_t offset, const Row* row) except -2 nogil:
        """Take the next tuple of a log. Returns the offset of the intention that it answers, or NOWHERE."""
        return self.look_into(tape, offset, row) if self.service_count or tape.may_be_protocol(row) else NOWHERE

    cdef int64_t look_into(self, Tape tape, size_t offset, const Row* row) except -2 nogil:
        cdef Part part = part_played(row, tape.name(row), self.service_count > 0)
        return NOWHERE if part.role == UNRELATED else self.take(offset, &part)

    cdef int64_t take(self, size_t offset, const Part* part) except -2 nogil:
        if part.role == REQUEST:
            self.open(offset, part)
        cdef OpenIntention* answered = self.find(part, part.role == SOWN_RECORD) if part.role >= VERDICT else NULL
        cdef int ring
        if answered == NULL:
            return NOWHERE
        for ring in range(3):
            self.unlink(answered, ring)
        answered.newer[<int>BY_AGE], self.spare = self.spare, answered
        self.count -= 1
        self.service_count -= part.knot.size == 0
        return answered.offset

    cdef OpenIntention* find(self, const Part* part, bint on_any_key) noexcept nogil:
        """The oldest that a tuple concerns. It is in two lists, and either may be long, so both are walked."""
        cdef OpenIntention* alike = self.head(BY_IDENTITY, part)[0] if self.count else NULL
        cdef int other = BY_IDENTITY if on_any_key else BY_KEY
        cdef OpenIntention* nearby = self.head(other, part)[0] if self.count else NULL
        while alike != NULL and nearby != NULL:
            if concerns(part, &alike.part, on_any_key):
                return alike
            if concerns(part, &nearby.part, on_any_key):
                return nearby
            alike, nearby = alike.newer[<int>BY_IDENTITY], nearby.newer[other]
        return NULL

    cdef int open(self, size_t offset, const Part* part) except -1 nogil:
        cdef OpenIntention* intention = self.oldest
        cdef size_t wider = max(2 * self.count, <size_t>4)
        cdef int ring
        if self.count == self.bucket_count:
            self.buckets = <OpenIntention**>self.arena.allocate_zeroed(2 * wider * sizeof(OpenIntention*))
            self.bucket_count = wider
            while intention != NULL:
                self.link(intention, BY_KEY)
                self.link(intention, BY_IDENTITY)
                intention = intention.newer[<int>BY_AGE]
        if self.spare == NULL:
            self.spare = <OpenIntention*>self.arena.allocate_zeroed(sizeof(OpenIntention))
        intention, self.spare = self.spare, self.spare.newer[<int>BY_AGE]
        intention.offset, intention.part = offset, part[0]
        for ring in range(3):
            self.link(intention, ring)
        self.count += 1
        self.service_count += part.knot.size == 0
        return 0

    cdef inline OpenIntention** head(self, int ring, const Part* part) noexcept nogil:
        cdef size_t bucket = (part.key if ring == BY_KEY else part.uid.hash) & (self.bucket_count - 1)
        return &self.oldest if ring == BY_AGE else self.buckets + 2 * bucket + (ring == BY_KEY)

    cdef inline void link(self, OpenIntention* intention, int ring) noexcept nogil:
        cdef OpenIntention** head = self.head(ring, &intention.part)
        if head[0] == NULL:
            head[0] = intention.older[ring] = intention
        intention.older[ring] = head[0].older[ring]
        intention.older[ring].newer[ring] = head[0].older[ring] = intention
        intention.newer[ring] = NULL

    cdef inline void unlink(self, OpenIntention* intention, int ring) noexcept nogil:
        cdef OpenIntention** head = self.head(ring, &intention.part)
        cdef OpenIntention* newer = intention.newer[ring]
        (head[0] if newer == NULL else newer).older[ring] = intention.older[ring]
        (head if head[0] == intention else &intention.older[ring].newer[ring])[0] = newer

    cdef inline bint has_any_on(self, uint32_t key) noexcept nogil:
        cdef Part wanted = Part(UNRELATED, key, Text(NULL, 0, 0), Text(NULL, 0, 0))
        cdef OpenIntention* intention = self.head(BY_KEY, &wanted)[0] if self.count else NULL
        while intention != NULL and intention.part.key != key:
            intention = intention.newer[<int>BY_KEY]
        return intention != NULL

    cdef object offsets(self, int ring, uint32_t key):
        """Of all, BY_AGE; or of one key's."""
        cdef Part wanted = Part(UNRELATED, key, Text(NULL, 0, 0), Text(NULL, 0, 0))
        cdef OpenIntention* intention = self.head(ring, &wanted)[0] if self.count else NULL
        offsets = []
        while intention != NULL:
            if ring == BY_AGE or intention.part.key == key:
                offsets.append(intention.offset)
            intention = intention.newer[ring]
        return offsets


cdef inline Intentions new_intentions(Arena arena):
    cdef Intentions intentions = Intentions.__new__(Intentions)
    intentions.arena = arena
    return intentions
