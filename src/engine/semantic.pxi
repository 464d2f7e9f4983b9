# The semantic strategy (Volume 05 §5): its deltas, and winding locally.

cdef int take_delta(Turn turn, const RulePlan* rule, Value* delta) except -1 nogil:
    """Turn what a rule's field holds into the text that it takes, by reference where that can be."""
    if delta.form == JOINED:
        turn.buffer.size = 0
        add_value(turn.buffer, delta)
        turn.keep_string(delta)
    if is_string(delta) and rule.label == NULL:
        return 0
    cdef const Text* opening = EMPTY_STRING if rule.label == NULL else rule.label
    cdef size_t json_size = turn.body.size
    cdef char* out
    turn.buffer.size = 0
    turn.buffer.add(opening.start, opening.size - 1)
    if is_string(delta):
        turn.buffer.add(<const char*>delta.at + 1, delta.size - 1)
    else:
        # JSON holds no control characters, so as text it at most doubles. Spell it past where that could reach.
        out = turn.buffer.room(3 * json_size + 2 * SLACK)
        put_value(out + 2 * json_size + 2 * SLACK, &turn.body)
        turn.buffer.cut(put_escaped(turn.buffer, out, out + 2 * json_size + 2 * SLACK, json_size))
        turn.buffer.add_byte(c'"')
    return turn.keep_string(delta)


# The default integrator (ruling 10). No keyword holds a space, so the topics of a joined text are those of
# its parts, and a grade never needs the whole text.

cdef enum Keywords:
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
    Value first  # a string; absent until the slot is touched
    Value rest  # a chain of those appended after it, or absent
    uint32_t first_topics  # as `topics_in` gives them
    uint32_t rest_topics  # of all the rest together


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

    cdef int take(self, Turn turn) except -1 nogil:
        cdef Cell* clew = NULL
        cdef Cause cause = turn.cause
        cdef bint accepted = self.admit(turn, &clew)
        cdef size_t at
        for at in range(self.winding_count):
            self.wind(turn, clew, self.windings + at)
        return self.conclude(turn, clew, self.test(turn, clew, &cause), &cause) if self.winding_count else accepted

    cdef inline int wind(self, Turn turn, Cell* clew, const Winding* winding) except -1 nogil:
        cdef const RulePlan* rule = self.plan.rules + winding.rule
        cdef TextSlot* slot = <TextSlot*>(clew + 1) + rule.slot
        cdef Value delta = winding.value
        take_delta(turn, rule, &delta)
        if slot.first.form == ABSENT:
            self.order(clew)[clew.touched] = rule.slot
            clew.touched += 1
        if slot.first.form == ABSENT or rule.reducer == LATEST:
            self.tallies[winding.rule].overwritten += slot.first.form != ABSENT
            slot.first = delta
            slot.first_topics = topics_in(&delta)
            return 0
        slot.rest_topics |= topics_in(&delta)
        return append_item(turn.arena, &slot.rest, delta)

    cdef inline int test(self, Turn turn, Cell* clew, Cause* cause) except -1 nogil:
        """An integrator that has a say adds that to `cause`."""
        if self.integrator is not None:
            return self.integrate(turn, clew, cause)
        return self.passes(DEFAULT_GRADE_NUMBERS[self.default_grade(clew)])

    cdef inline bint passes(self, double grade) noexcept nogil:
        return self.plan.evaluates and grade >= self.plan.threshold

    cdef inline size_t default_grade(self, Cell* clew) noexcept nogil:
        cdef uint32_t topics = 0
        cdef size_t position
        for position in range(clew.touched):
            topics |= self.slot(clew, position).first_topics | self.slot(clew, position).rest_topics
        cdef bint several = clew.touched > 1 or self.slot(clew, 0).rest.form != ABSENT
        return 2 * ((topics & 1) + (topics >> 1 & 1) + (topics >> 2)) + several

    cdef bint integrate(self, Turn turn, Cell* clew, Cause* cause) except -1 with gil:
        texts = []
        for position in range(clew.touched):
            texts.append(decode(&self.slot(clew, position).first))
            if self.slot(clew, position).rest.form != ABSENT:
                texts += decode(&self.slot(clew, position).rest)
        try:
            state, grade = checked_integration(self.integrator(texts))
        except Exception as error:
            turn.fail(self, defects.raised(error), "clew", error)
            return False
        if not self.passes(grade):
            return False
        self.state_in_hand = keep_plain(turn.arena, state)
        self.grade_in_hand = keep_plain(turn.arena, grade)
        cause.answer_size = self.state_in_hand.size
        return True

    cdef int understanding(self, Turn turn, Cell* clew, Value* snapshot) except -1 nogil:
        if self.integrator is not None:
            return graded_state(turn.arena, self.state_in_hand, self.grade_in_hand, snapshot)
        cdef Value state = self.slot(clew, 0).first
        cdef size_t grade = self.default_grade(clew)
        if grade % 2:
            self.join(turn, clew, &state)
        return graded_state(turn.arena, state, DEFAULT_GRADES[grade], snapshot)

    cdef int join(self, Turn turn, Cell* clew, Value* state) except -1 nogil:
        cdef Value* parts = <Value*>turn.arena.allocate_aligned(2 * clew.touched * sizeof(Value))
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

    cdef int save_clew(self, Cell* clew, Saver saver) except -1:
        cdef size_t position
        saver.number(clew.touched)
        for position in range(clew.touched):
            saver.number(self.order(clew)[position])
            saver.value(self.slot(clew, position).first)
            saver.chain(&self.slot(clew, position).rest)
        return 0

    cdef int restore_clew(self, Turn turn, Cell* clew, Restorer restorer) except -1:
        cdef int64_t position
        cdef const Link* link
        cdef TextSlot* slot
        for position in range(restorer.number(self.plan.slot_count)):
            self.order(clew)[position] = restorer.number(self.plan.slot_count - 1)
            slot = self.slot(clew, position)
            require(slot.first.form == ABSENT)
            slot.first, slot.rest, clew.touched = restorer.string(), restorer.chain(True), position + 1
            slot.first_topics, link = topics_in(&slot.first), <const Link*>slot.rest.at
            while link != NULL:
                slot.rest_topics, link = slot.rest_topics | topics_in(&link.item), link.previous
        return require(clew.touched > 0)
