# The semantic strategy (Volume 05 §5): winding locally, and through the world.

cdef int spell_delta(Wave wave, const RulePlan* rule, Value* delta) except -1 nogil:
    """The text that a rule takes from the fact in hand: by reference where that can be, else in the buffer."""
    delta[0] = absent() if rule.field == NULL else member_of(&wave.body, rule.field)
    if is_string(delta) and rule.label == NULL:
        return False
    cdef const Text* opening = EMPTY_STRING if rule.label == NULL else rule.label
    cdef size_t json_size = wave.body.size
    cdef char* out
    wave.buffer.size = 0
    wave.buffer.add(opening.start, opening.size - 1)
    if is_string(delta):
        wave.buffer.add(<const char*>delta.at + 1, delta.size - 1)
    else:
        # JSON holds no control characters, so as text it at most doubles. Spell it past where that could reach.
        out = wave.buffer.room(3 * json_size + 2 * SLACK)
        put_value(out + 2 * json_size + 2 * SLACK, &wave.body)
        wave.buffer.cut(put_escaped(wave.buffer, out, out + 2 * json_size + 2 * SLACK, json_size))
        wave.buffer.add_byte(c'"')
    delta[0] = composite(wave.buffer.start, wave.buffer.size, TEXT, 0, 0)
    return True


cdef inline int take_delta(Wave wave, const RulePlan* rule, Value* delta) except -1 nogil:
    if spell_delta(wave, rule, delta) and wave.mode != OBSERVING:
        wave.keep_string(delta)
    return 0


# The default integrator (ruling 10). No keyword holds a space, so the topics of a joined text are those of
# its parts, and a grade never needs the whole text.

cdef enum:
    KEYWORD_COUNT = 6  # two to a topic

# Russian for want or need; budget or money; deadline or tomorrow.
cdef tuple KEYWORD_TEXTS = ("хочу", "нужно", "бюджет", "деньги", "срок", "завтра")
cdef uint64_t KEYWORDS[KEYWORD_COUNT]  # a byte for each letter, as `topics_in` folds them
cdef uint64_t KEYWORD_MASKS[KEYWORD_COUNT]
KEYWORDS[:] = [int.from_bytes(bytes([ord(letter) - 0x42F for letter in text]), "big") for text in KEYWORD_TEXTS]
KEYWORD_MASKS[:] = [256 ** len(text) - 1 for text in KEYWORD_TEXTS]


cdef uint32_t topics_in(const Value* text) noexcept nogil:
    """A bit for each topic that a string mentions, in either case."""
    cdef const uint8_t* at = <const uint8_t*>text.at
    cdef const uint8_t* end = at + text.size
    cdef uint64_t recent = 0  # the last eight letters
    cdef uint32_t code, keyword, topics = 0
    if memchr(at, 0xD0, text.size) == NULL and memchr(at, 0xD1, text.size) == NULL:
        return 0
    while at < end:
        code = (at[0] & 0x1F) << 6 | at[1] & 0x3F if at[0] & 0xFE == 0xD0 else 0
        at += 2 if code else 1
        if not 0x410 <= code <= 0x44F:
            recent = 0
            continue
        recent = recent << 8 | (code - 0x410) % 32 + 1
        for keyword in range(KEYWORD_COUNT):
            topics |= (recent & KEYWORD_MASKS[keyword] == KEYWORDS[keyword]) << keyword // 2
    return topics


cdef Value DEFAULT_GRADES[8]  # by twice the topics, plus one if there are several texts
cdef double DEFAULT_GRADE_NUMBERS[8]
# The golden log holds the rounding of exactly these sums.
_GRADES = [0, 0.1, 0.3, 0.3 + 0.1, 0.3 + 0.3, 0.3 + 0.3 + 0.1, 0.3 * 3, 0.3 * 3 + 0.1]
for _at, _grade in enumerate(_GRADES):
    DEFAULT_GRADES[_at] = keep_plain(CONSTANTS, _grade)
    DEFAULT_GRADE_NUMBERS[_at] = _grade


cdef struct TextSlot:  # `latest` replaces the first text, even where another rule appends to the same slot
    Value first
    Value rest
    uint32_t first_topics
    uint32_t rest_topics


cdef inline int graded_state(Arena arena, Value state, Value grade, Value* snapshot) except -1 nogil:
    cdef Member* members = new_members(arena, 2)
    members[0] = Member(STATE, state)
    members[1] = Member(GRADE, grade)
    snapshot[0] = object_over(members, 2)
    return 0


@cython.final
@cython.internal
cdef class SemanticKnot(LocalKnot):
    """A clew is a TextSlot for each slot, and then their order of first touch."""

    cdef object integrator  # or None for the default
    cdef Value state_in_hand  # what the user's integrator just returned
    cdef Value grade_in_hand

    cdef inline TextSlot* slot(self, Cell* clew, size_t position) noexcept nogil:
        """The slot that was touched at this position."""
        return <TextSlot*>(clew + 1) + self.order(clew)[position]

    cdef inline uint16_t* order(self, Cell* clew) noexcept nogil:
        return <uint16_t*>(<TextSlot*>(clew + 1) + self.plan.slot_count)

    cdef int take(self, Wave wave) except -1 nogil:
        cdef Cell* clew = NULL
        cdef Cause cause = wave.cause
        cdef size_t rule
        for rule in range(self.plan.rule_count):
            if self.accepts(wave, rule):
                if clew == NULL:
                    clew = self.hold_cell(wave)
                self.wind(wave, clew, self.plan.rules + rule)
        if clew == NULL:
            return False
        if self.integrator is None:
            self.conclude(wave, clew, self.passes(DEFAULT_GRADE_NUMBERS[self.default_grade(clew)]))
        else:
            self.conclude(wave, clew, self.integrate(wave, clew))
            wave.cause = cause
        return True

    cdef inline int wind(self, Wave wave, Cell* clew, const RulePlan* rule) except -1 nogil:
        cdef TextSlot* slot = <TextSlot*>(clew + 1) + rule.slot
        cdef Value delta
        take_delta(wave, rule, &delta)
        if slot.first.form == ABSENT:
            self.order(clew)[clew.touched] = rule.slot
            clew.touched += 1
        if slot.first.form == ABSENT or not rule.append:
            slot.first = delta
            slot.first_topics = topics_in(&delta)
            return 0
        slot.rest_topics |= topics_in(&delta)
        if wave.mode == OBSERVING:
            slot.rest = delta  # all that matters is that there is one
            return 0
        return append_item(wave.arena, &slot.rest, delta)

    cdef inline bint passes(self, double grade) noexcept nogil:
        return self.plan.evaluates and grade >= self.plan.threshold

    cdef inline size_t default_grade(self, Cell* clew) noexcept nogil:
        cdef uint32_t topics = 0
        cdef size_t position
        for position in range(clew.touched):
            topics |= self.slot(clew, position).first_topics | self.slot(clew, position).rest_topics
        cdef bint several = clew.touched > 1 or self.slot(clew, 0).rest.form != ABSENT
        return 2 * ((topics & 1) + (topics >> 1 & 1) + (topics >> 2)) + several

    cdef bint integrate(self, Wave wave, Cell* clew) except -1 with gil:
        texts = []
        for position in range(clew.touched):
            texts.append(decode(&self.slot(clew, position).first))
            if self.slot(clew, position).rest.form != ABSENT:
                texts += decode(&self.slot(clew, position).rest)
        try:
            state, grade = checked_integration(self.integrator(texts))
        except Exception as error:
            raise defects.callback_failed(self.label(wave), wave.offset, error) from error
        if not self.passes(grade):
            return False
        self.state_in_hand = keep_plain(wave.arena, state)
        self.grade_in_hand = keep_plain(wave.arena, grade)
        wave.cause.answer_size = self.state_in_hand.size
        return True

    cdef int understanding(self, Wave wave, Cell* clew, Value* snapshot) except -1 nogil:
        if self.integrator is not None:
            return graded_state(wave.arena, self.state_in_hand, self.grade_in_hand, snapshot)
        cdef Value state = self.slot(clew, 0).first
        cdef size_t grade = self.default_grade(clew)
        if grade % 2:
            self.join(wave, clew, &state)
        return graded_state(wave.arena, state, DEFAULT_GRADES[grade], snapshot)

    cdef int join(self, Wave wave, Cell* clew, Value* state) except -1 nogil:
        cdef Value* parts = <Value*>wave.arena.allocate_aligned(2 * clew.touched * sizeof(Value))
        cdef size_t at, count = 0, size = 1
        for at in range(clew.touched):
            parts[count] = self.slot(clew, at).first
            parts[count + 1] = self.slot(clew, at).rest
            count += 1 + (parts[count + 1].form != ABSENT)
        for at in range(count):
            size += joined_size(parts + at) + 1 if parts[at].size < SATURATED_SIZE else SATURATED_SIZE
        state[0] = composite(parts, size, JOINED, 0, count)
        return 0

    cdef str reason(self, Cell* cell):
        return "grade"


cdef struct WorldClew:
    Cell cell
    Value state  # these three are absent at first
    Value grade
    Value in_flight
    double grade_number
    Value queue  # of deltas
    Cause queue_cause  # of the newest
    int64_t projections


@cython.final
@cython.internal
cdef class WorldKnot(Knot):
    """One that integrates `through_world`."""

    cdef int take(self, Wave wave) except -1 nogil:
        cdef size_t own = self.plan.rule_count  # the request; then the response and the failure
        cdef WorldClew* clew = NULL
        cdef Value delta
        cdef size_t rule
        if self.accepts(wave, own + 1):
            self.take_response(wave)
            return False
        if self.accepts(wave, own + 2):
            clew = <WorldClew*>self.find_cell(wave)
            if clew != NULL and self.awaits(wave, clew):
                clew.cell.flags |= FAILED
        elif wave.mode == OBSERVING and self.accepts(wave, own):
            self.observe_request(wave)

        clew = NULL
        for rule in range(self.plan.rule_count):
            if self.accepts(wave, rule):
                clew = <WorldClew*>self.hold_cell(wave)
                if wave.mode == OBSERVING:
                    return True
                take_delta(wave, self.plan.rules + rule, &delta)
                append_item(wave.arena, &clew.queue, delta)
                clew.queue_cause = wave.cause
        if clew == NULL:
            return False
        self.project(wave, clew)
        self.conclude(wave, clew, False)
        return True

    cdef inline bint awaits(self, Wave wave, WorldClew* clew) noexcept nogil:
        cdef Value uid = member_of(&wave.body, UID)
        cdef Text awaited = text_of(&clew.in_flight)
        return clew.in_flight.form != ABSENT and spelled_as(&uid, &awaited)

    cdef int take_response(self, Wave wave) except -1 nogil:
        cdef WorldClew* clew = <WorldClew*>self.find_cell(wave)
        cdef WorldClew fresh
        cdef Value grade = member_of(&wave.body, GRADE)
        cdef bint awaited = clew != NULL and self.awaits(wave, clew) and is_number(&grade)
        if awaited:
            clew.state = member_of(&wave.body, STATE)
            clew.grade = grade
            clew.grade_number = double_of(&grade)
            clew.in_flight = absent()
            clew.cell.flags = HOLDING
        if wave.mode == OBSERVING:
            return 0
        if awaited:
            self.project(wave, clew)
        elif clew == NULL:  # ruling 7: even a stale answer has the clew tested
            memset(&fresh, 0, sizeof(fresh))
            clew = &fresh
        return self.conclude(wave, clew, awaited)

    cdef inline bint has_spent_budget(self, WorldClew* clew) noexcept nogil:
        return 0 <= self.plan.budget <= clew.projections

    cdef int project(self, Wave wave, WorldClew* clew) except -1 nogil:
        if clew.in_flight.form != ABSENT or clew.queue.form == ABSENT or self.has_spent_budget(clew):
            return 0
        clew.projections += 1
        wave.mint_uid(self.name, clew.projections, &clew.in_flight)
        cdef size_t count = 5 + (self.plan.lane.form != ABSENT)
        cdef Member* members = new_members(wave.arena, count)
        members[0] = Member(KNOT_ID, string_value(wave.names.text(self.name)))
        members[1] = Member(UID, clew.in_flight)
        members[2] = Member(QUESTIONS, self.plan.questions)
        members[3] = Member(STATE, present_or(&clew.state, EMPTY_STRING))
        members[4] = Member(DELTAS, clew.queue)
        if count == 6:
            members[5] = Member(LANE, self.plan.lane)
        clew.queue = absent()
        cdef Cause cause = clew.queue_cause
        # A budget bounds the projections of an episode, so only its first can be a lap that counts.
        wave.step(&cause, &self.step, self.plan.budget < 0 or clew.projections == 1)
        return wave.emit(self, FACT, self.fact_types[self.plan.rule_count], object_over(members, count), cause)

    cdef inline bint test(self, WorldClew* clew) noexcept nogil:
        return clew.in_flight.form == ABSENT and self.plan.evaluates and clew.grade_number >= self.plan.threshold

    cdef int conclude(self, Wave wave, WorldClew* clew, bint on_own_answer) except -1 nogil:
        cdef Cause cause = wave.cause
        cdef Value snapshot
        if not self.test(clew):
            return 0
        if not on_own_answer:
            wave.step(&cause, &self.step, True)
        graded_state(wave.arena, present_or(&clew.state, EMPTY_STRING), present_or(&clew.grade, JSON_ZERO), &snapshot)
        wave.emit(self, KNOT_READY, self.name, snapshot, cause)
        return self.observe_readiness(wave)

    cdef int observe_request(self, Wave wave) except -1 nogil:
        cdef Value uid = member_of(&wave.body, UID)
        cdef WorldClew* clew
        if is_string(&uid):
            clew = <WorldClew*>self.hold_cell(wave)
            clew.cell.flags = HOLDING
            clew.projections += 1
            clew.in_flight = uid
        return 0

    cdef int observe_readiness(self, Wave wave) except -1 nogil:
        cdef Cell* clew = self.find_cell(wave)
        if clew != NULL and self.plan.resets:
            wave.lanes.close(wave.row.key, clew)
        return 0

    cdef int state(self, Cell* cell) noexcept nogil:
        cdef WorldClew* clew = <WorldClew*>cell
        if clew.in_flight.form != ABSENT:
            return STALLED if cell.flags & FAILED else WAITING
        return AT_REST if self.test(clew) else STALLED if self.has_spent_budget(clew) else WAITING

    cdef str reason(self, Cell* cell):
        if (<WorldClew*>cell).in_flight.form != ABSENT:
            return "failed" if cell.flags & FAILED else "in_flight"
        return "budget" if self.has_spent_budget(<WorldClew*>cell) else "grade"


cdef inline Value present_or(const Value* value, const Text* fallback) noexcept nogil:
    return string_value(fallback) if value.form == ABSENT else value[0]
