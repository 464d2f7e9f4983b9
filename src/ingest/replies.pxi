# Answers that are made from their intention, and so need no second look when they are committed.
#
# What is rare or wrong goes to `plain_reply`, and comes back as a handle like any other.

cdef bint is_valid_response(const Value* data) noexcept nogil:
    cdef Value state = member_of(data, STATE), grade = member_of(data, GRADE)
    return is_string(&state) and is_number(&grade) and 0 <= double_of(&grade) <= 1


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Reply:
    """What the Record of such an emission stands on."""

    cdef Tape tape
    cdef const Row* asked
    cdef Buffer spelled  # the whole emission, into which these two point
    cdef Text fact_type
    cdef Value data

    cdef bint spell(self, str fact_type, PyObject* members) except -1:
        cdef const Member* opening = <const Member*>self.asked.value.at  # the owner and the uid
        cdef const Text* key = self.tape.keys.text(self.asked.key)
        cdef Buffer spelled = self.spelled
        cdef char* out = put_literal(spelled.room(key.size + 64), b'{"kind":"domain.fact","key":')
        spelled.cut(put_literal(put_text(out, key), b',"payload":{"factType":'))
        cdef size_t type_start = spelled.size
        if encode(spelled, <PyObject*>fact_type, 0) == UNUSUAL:
            return False
        cdef size_t type_size = spelled.size - type_start
        cdef Value head = object_over(opening, 2)
        out = put_literal(spelled.room(head.size + 8), b',"data":')
        cdef size_t data_start = out - spelled.start
        spelled.cut(put_object(out, &head) - 1)
        cdef int depth = encode(spelled, members, 1)
        if depth == UNUSUAL or spelled.size > MAX_TUPLE_BYTES:
            return False
        spelled.start[data_start + head.size - 1] = c','
        spelled.cut(put_literal(spelled.room(2), b"}}"))
        self.fact_type = hashed(spelled.start + type_start, type_size)
        self.data = text_value(spelled.start + data_start, spelled.size - 2 - data_start, depth)
        cdef Value emit = member_of(&self.asked.value, EMIT), writes = member_of(&emit, WRITES)
        if emit.form != ABSENT:
            return spelled_as(&writes, &self.fact_type) and not starts_with(self.fact_type.start, b'"inference.')
        return same_text(&self.fact_type, INFERENCE_RESPONSE) and is_valid_response(&self.data)

    cdef inline int place(self, Row* row) except -1:
        row[0] = make_row(FACT, self.tape.intern_name(self.fact_type), self.asked.key, self.data)
        return keep_row(self.tape.values, row)


cdef object new_reply(WaveTuple intention, fact_type, members):
    cdef Reply reply = Reply.__new__(Reply)
    reply.tape, reply.asked, reply.spelled = intention.tape, intention.row, Buffer.__new__(Buffer)
    if not (
        is_str(<PyObject*>fact_type)
        and only_adds(intention.row, <PyObject*>members)
        and reply.spell(<str>fact_type, <PyObject*>members)
    ):
        return _restore_handle(plain_reply(intention, fact_type, members))
    cdef Value emission = text_value(reply.spelled.start, reply.spelled.size, reply.data.depth + 2)
    return wrap(&emission, reply)


cdef inline bint only_adds(const Row* asked, PyObject* members) noexcept:
    """Whether the row is an intention that a unit projected, and the members leave its correlation alone."""
    cdef const Member* opening = <const Member*>asked.value.at
    cdef Py_ssize_t position = 0
    cdef PyObject* name = NULL
    if kind_of(asked) != FACT or asked.value.form != OBJECT or not same_text(opening[1].name, UID):
        return False
    while is_dict(members) and dict_next(members, &position, &name, NULL):
        if is_word(name, b"bindId") or is_word(name, b"knotId") or is_word(name, b"uid") or is_word(name, b"emittedBy"):
            return False
    return position > 0


cdef inline Reply reply_in(emission):
    """Or None, if it is anything but the whole of one."""
    if type(emission) is not Record or type((<Record>emission).owner) is not Reply:
        return None
    cdef Reply reply = <Reply>(<Record>emission).owner
    return reply if (<Record>emission).value.at == reply.spelled.start else None
