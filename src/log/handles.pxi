# Lazy, deeply read-only views of what is in an arena. Each keeps its memory alive.

cdef enum RecordSize:
    SCANNED_OBJECT_BYTES = 1024  # a larger object is indexed when a member is first looked up

cdef Buffer WANTED_NAME = Buffer.__new__(Buffer)  # used only between two steps that keep the GIL
cdef object MISSING = object()


@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Handle:
    cdef Value value
    cdef object owner  # of its memory
    cdef object parts  # a dict of its members or a list of its items, once they have been needed

    def __repr__(self):
        return f"{type(self).__name__}({decode(&self.value)!r})"

    def __reduce__(self):
        return _restore_handle, (json_form(self),)

    def to_json(self):
        """The wire spelling."""
        return wire_bytes(&self.value)


cdef object wrap(const Value* value, object owner):
    """A handle for an object or an array, and the plain value of anything else."""
    if value.depth == 0:
        return decode(value)
    cdef Handle handle = Record.__new__(Record) if first_byte(value) == c'{' else Array.__new__(Array)
    handle.value, handle.owner = value[0], owner
    return handle


def _restore_handle(plain):
    cdef Arena arena = new_arena(None)
    cdef Value value = keep_plain(arena, plain, -1)  # an emission is one level above its payload
    return wrap(&value, arena)


@cython.final
@cython.no_gc
@cython.collection_type("mapping")
cdef class Record(Handle):
    """A read-only JSON object. Its objects and arrays are handles too, and it equals a plain dict."""

    def __getitem__(self, name):
        found = self.find(name)
        if found is MISSING:
            raise KeyError(name)
        return found

    def __contains__(self, name):
        return self.find(name) is not MISSING

    def __iter__(self):
        return iter(self.members())

    def __reversed__(self):
        return reversed(self.members())

    def __len__(self):
        return len(self.members())

    def __eq__(self, other):
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.to_dict() == (other.to_dict() if isinstance(other, Record) else dict(other))

    def get(self, key, default=None):
        found = self.find(key)
        return default if found is MISSING else found

    keys, values, items = Mapping.keys, Mapping.values, Mapping.items

    def to_dict(self):
        """A deep copy in plain values."""
        return decode(&self.value)

    cdef object find(self, name):
        if self.parts is not None or (self.value.form == TEXT and self.value.size > SCANNED_OBJECT_BYTES):
            return self.members().get(name, MISSING)
        if self.value.count > FEW_MEMBERS or not spell_name(WANTED_NAME, name):
            return self.members().get(name, MISSING)
        cdef Text wanted = Text(WANTED_NAME.start, WANTED_NAME.size, 0)
        cdef Value member = member_of(&self.value, &wanted)
        WANTED_NAME.shrink()
        return MISSING if member.form == ABSENT else wrap(&member, self.owner)

    cdef dict members(self):
        cdef size_t position = 0
        cdef Text name
        cdef Value member
        if self.parts is None:
            index = {}
            while next_member(&self.value, &position, &name, &member):
                index[decode_name(&name)] = wrap(&member, self.owner)
            self.parts = index
        return self.parts


@cython.final
@cython.no_gc
@cython.collection_type("sequence")
cdef class Array(Handle):
    """A read-only JSON array. Its objects and arrays are handles too, and it equals a list or a tuple."""

    def __getitem__(self, index):
        if self.value.form == CHAIN and type(index) is int and index == -1:  # a journal's newest entry
            return wrap(&(<const Link*>self.value.at).item, self.owner)
        try:
            return self.items()[index]
        except IndexError:
            raise IndexError("array index out of range") from None

    def __iter__(self):
        return iter(self.items())

    def __len__(self):
        return chain_length(&self.value) if self.value.form == CHAIN else len(self.items())

    def __eq__(self, other):
        if not isinstance(other, (list, tuple, ArrayHandle)):
            return NotImplemented
        return self.to_list() == (other.to_list() if isinstance(other, Array) else list(other))

    index, count = Sequence.index, Sequence.count

    def to_list(self):
        """A deep copy in plain values."""
        return decode(&self.value)

    cdef list items(self):
        if self.parts is not None:
            return self.parts
        cdef list items = []
        cdef const Link* link = <const Link*>self.value.at
        cdef size_t position = 0
        cdef Value item
        if self.value.form == CHAIN:
            while link != NULL:
                items.append(wrap(&link.item, self.owner))
                link = link.previous
            items.reverse()
        else:
            while position + 2 < self.value.size:
                item = value_at(<const char*>self.value.at + position + 1)
                items.append(wrap(&item, self.owner))
                position += item.size + 1
        self.parts = items
        return items


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Envelope:
    """The members that a row only implies, laid out so that a Record can stand on them."""

    cdef Tape tape
    cdef Member payload_members[3]
    cdef char time_digits[2 * SLACK]
    cdef Member emission_members[3]

    cdef Value payload(self, const Row* row) noexcept:
        if row.tag & WHOLE:
            return row.value
        self.payload_members[0] = Member(FACT_TYPE, string_value(self.tape.name(row)))
        self.payload_members[1] = Member(DATA, row.value)
        if kind_of(row) == KNOT_READY:
            self.payload_members[0].name = KNOT_ID
            self.payload_members[1].name = UNDERSTANDING
        if not row.tag & TIMED:
            return object_over(self.payload_members, 2)
        cdef char* digits = self.time_digits
        self.payload_members[2] = Member(AT, text_value(digits, put_integer(digits, time_of(row)) - digits, 0))
        return object_over(self.payload_members, 3)

    cdef Value emission(self, const Row* row) noexcept:
        self.emission_members[0] = Member(KIND, string_value(KIND_TEXTS[kind_of(row)]))
        self.emission_members[1] = Member(KEY, string_value(self.tape.keys.text(row.key)))
        self.emission_members[2] = Member(PAYLOAD, self.payload(row))
        return object_over(self.emission_members, 3)


cdef inline Envelope new_envelope(Tape tape):
    cdef Envelope envelope = Envelope.__new__(Envelope)
    envelope.tape = tape
    return envelope


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class WaveTuple:
    """One committed tuple."""

    cdef Tape tape
    cdef const Row* row
    cdef readonly int64_t offset

    @property
    def kind(self):
        return KINDS[kind_of(self.row)]

    @property
    def key(self):
        return self.tape.key_object(self.row.key)

    @property
    def payload(self):
        cdef Envelope envelope = new_envelope(self.tape)
        cdef Value payload = envelope.payload(self.row)
        return wrap(&payload, envelope)

    @property
    def fact_type(self):
        """`payload["factType"]` of a fact; None for other kinds."""
        return decode_name(self.tape.name(self.row)) if kind_of(self.row) == FACT else None

    @property
    def data(self):
        """`payload["data"]` of a fact; None for other kinds."""
        cdef Value data = body_of(self.row)
        return wrap(&data, self.tape) if kind_of(self.row) == FACT else None

    @property
    def at(self):
        """A fact's time, in milliseconds since 1970 UTC; None if it has none."""
        return time_of(self.row) if self.row.tag & TIMED else None

    @property
    def wire_size(self):
        """The bytes of its line, newline included."""
        return self.tape.line_size(self.row, self.offset)

    def to_dict(self):
        """A deep copy in plain values."""
        cdef Envelope envelope = new_envelope(self.tape)
        cdef Value payload = envelope.payload(self.row)
        return {"kind": self.kind, "key": self.key, "payload": decode(&payload), "offset": self.offset}

    def to_json(self):
        """Its line, without the newline."""
        return self.tape.line(self.row, self.offset)

    def reply(self, fact_type, members):
        """The emission of a fact on this intention's key, whose data is its owner and uid and then `members`."""
        return new_reply(self, fact_type, members)

    def __eq__(self, other):
        if not isinstance(other, WaveTuple):
            return NotImplemented
        return self.offset == (<WaveTuple>other).offset and self.to_dict() == other.to_dict()

    def __hash__(self):
        return hash((self.offset, self.kind, self.key))

    def __repr__(self):
        return "WaveTuple(offset={offset}, kind={kind!r}, key={key!r}, payload={payload!r})".format(**self.to_dict())

    def __reduce__(self):
        return _restore_tuple, ({**self.to_dict(), "payload": json_form(self.payload)},)


cdef inline WaveTuple new_tuple(Tape tape, size_t offset):
    cdef WaveTuple made = WaveTuple.__new__(WaveTuple)
    made.tape, made.row, made.offset = tape, tape.row(offset), offset
    return made


def _restore_tuple(plain):
    cdef Tape tape = new_tape(None, plain["offset"])
    tape.reach(tape.base)[0] = checked_row(tape, Buffer.__new__(Buffer), plain)
    return new_tuple(tape, tape.base)


ObjectHandle.register(Record)
ArrayHandle.register(Array)
