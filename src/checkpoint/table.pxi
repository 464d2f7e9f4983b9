# The table of keys at rest: runs that never change, of which the newest that has a key decides.
#
# A run is a directory of buckets, and then their entries in order of hash. An entry is two blobs, a key and its state.
# Each bucket has its own checksum, so that nobody need read a whole run before using it.

cdef uint64_t FIRST_MIXER = checkpoints.MIXERS[0], SECOND_MIXER = checkpoints.MIXERS[1]
cdef int LOOSE = checkpoints.LOOSE


cdef struct Run:
    Span whole  # all its bytes
    int bits  # it has 2 to this power of buckets; or LOOSE
    uint64_t salt  # of its checksums, which ties them to this run


cdef struct Bucket:  # in the directory
    uint64_t end  # of its entries, which begin where those of the one before end; counted from the directory's end
    uint64_t checksum  # of those, salted with its number too


cdef struct KeyEntry:
    uint64_t rank  # 32 bits of its key's hash, and then its place among those gathered, the newest first
    Span key  # spelled; the rest of the entry lies around and after it
    Span whole  # both blobs, with their sizes


cdef inline uint64_t lasting_hash(Span span, uint64_t seed) noexcept nogil:
    cdef uint64_t state = seed ^ <uint64_t>(span.end - span.at)
    cdef uint64_t last[2]
    while span.end - span.at > 16:
        state = fold_multiply(load8(span.at) ^ seed ^ FIRST_MIXER, load8(span.at + 8) ^ state ^ SECOND_MIXER)
        span.at += 16
    last[0] = last[1] = 0
    memcpy(last, span.at, span.end - span.at)
    state = fold_multiply(last[0] ^ seed ^ FIRST_MIXER, last[1] ^ state ^ SECOND_MIXER)
    return fold_multiply(state ^ FIRST_MIXER, SECOND_MIXER)


cdef inline bint same_span(Span ours, Span theirs) noexcept nogil:
    return ours.end - ours.at == theirs.end - theirs.at and memcmp(ours.at, theirs.at, ours.end - ours.at) == 0


cdef bint ranks_earlier(const KeyEntry& ours, const KeyEntry& theirs) noexcept nogil:
    return ours.rank < theirs.rank


cdef inline bint find_bucket(const Run* run, size_t number, Span* entries) noexcept nogil:
    """Returns whether it is whole."""
    if run.bits == LOOSE:
        entries[0] = run.whole
        return True
    cdef size_t directory = sizeof(Bucket) << run.bits, size = run.whole.end - run.whole.at
    if size < directory:
        return False
    cdef const char* bucket = run.whole.at + number * sizeof(Bucket)
    cdef uint64_t start = load8(bucket - sizeof(Bucket)) if number else 0, end = load8(bucket)
    if not start <= end <= size - directory:
        return False
    entries[0] = Span(run.whole.at + directory + start, run.whole.at + directory + end)
    return lasting_hash(entries[0], run.salt ^ number) == load8(bucket + 8)


cdef inline size_t bucket_number(uint64_t place, int bits) noexcept nogil:
    return 0 if bits == LOOSE else place >> (32 - bits)


@cython.final
cdef class KeyTable:
    """The states of the keys at rest, in runs that never change."""

    cdef uint64_t secret
    cdef vector[Run] runs
    cdef list views  # that keep them in memory
    cdef object repair

    def __cinit__(self, uint64_t secret, runs, repair=None):
        self.secret, self.repair = secret, repair
        self.take(runs)

    def buckets(self, int bits, uint64_t salt, size_t first, size_t stop, uint64_t position, bint is_whole):
        """Some buckets of one run that stands for all these: their directory, their entries, and how many those are."""
        cdef vector[KeyEntry] entries
        cdef Buffer directory = Buffer.__new__(Buffer), body = Buffer.__new__(Buffer)
        cdef size_t number, start, at = 0, count = 0
        cdef Bucket bucket
        if not (0 <= bits <= 32 and first < stop <= <size_t>1 << bits):
            raise ValueError("a run has no such buckets")
        prepare_to_throw()
        with nogil:
            require(self.gather(first << (32 - bits), (stop << (32 - bits)) - 1, &entries))
            sort(entries.begin(), entries.end(), ranks_earlier)
            body.room(0)
            for number in range(first, stop):
                start = body.size
                while at < entries.size() and bucket_number(entries[at].rank >> 32, bits) == number:
                    if not is_superseded(&entries, at) and not (is_whole and has_no_state(&entries[at])):
                        add_span(body, entries[at].whole)
                        count += 1
                    at += 1
                bucket.end = position + body.size
                bucket.checksum = lasting_hash(Span(body.start + start, body.start + body.size), salt ^ number)
                add_span(directory, Span(<char*>&bucket, <char*>(&bucket + 1)))
        return directory.start[:directory.size], body.start[:body.size], count

    cdef int take(self, runs) except -1:
        cdef const Py_buffer* held
        self.runs.clear()
        self.views = []
        for data, bits, salt in runs:
            require(LOOSE <= bits <= 32)
            self.views.append(memoryview(data).cast("B"))
            held = PyMemoryView_GET_BUFFER(self.views[-1])
            self.runs.push_back(Run(Span(<const char*>held.buf, <const char*>held.buf + held.len), bits, salt))
        return 0

    cdef int mend(self) except -1 with gil:
        repair, self.repair = self.repair, None
        require(repair is not None)
        try:
            self.take(repair())
        except BaseException:
            self.repair = repair
            raise
        return 0

    cdef inline void expect(self, Span key, bint is_near) noexcept nogil:
        """Ask for the memory of a key that is on its way: first its places in the directories, and then its buckets."""
        cdef uint64_t place = lasting_hash(key, self.secret) >> 32
        cdef const char* bucket
        cdef size_t directory
        cdef Run run
        for run in self.runs:
            directory = sizeof(Bucket) << max(run.bits, 0)
            bucket = run.whole.at + bucket_number(place, run.bits) * sizeof(Bucket)
            if is_near and directory <= <size_t>(run.whole.end - run.whole.at):
                bucket = <const char*>(<size_t>run.whole.at + directory + load8(bucket) - 1)
                prefetch(bucket - 64)
                prefetch(bucket - 128)
            prefetch(bucket)

    cdef int find(self, Span key, Span* state) except -1 nogil:
        """Returns whether the key has one."""
        cdef uint64_t place = lasting_hash(key, self.secret) >> 32
        cdef Span entries, other
        cdef size_t at
        for at in range(self.runs.size()):
            if not find_bucket(&self.runs[at], bucket_number(place, self.runs[at].bits), &entries):
                self.mend()
                return self.find(key, state)
            while entries.at < entries.end:
                read_blob(&entries, &other)
                read_blob(&entries, state)
                if same_span(key, other):
                    return state.at < state.end
        return False

    cdef int gather(self, uint64_t lowest, uint64_t highest, vector[KeyEntry]* found) except -1 nogil:
        """The entries whose hashes begin with 32 bits in this range. Returns whether their buckets were whole."""
        cdef Span entries, state
        cdef KeyEntry entry
        cdef Run run
        cdef size_t number
        cdef uint64_t place
        found.clear()
        for run in self.runs:
            for number in range(bucket_number(lowest, run.bits), bucket_number(highest, run.bits) + 1):
                if not find_bucket(&run, number, &entries):
                    return False
                while entries.at < entries.end:
                    entry.whole.at = entries.at
                    read_blob(&entries, &entry.key)
                    read_blob(&entries, &state)
                    place = lasting_hash(entry.key, self.secret) >> 32
                    entry.rank, entry.whole.end = place << 32 | found.size(), entries.at
                    if lowest <= place <= highest:
                        found.push_back(entry)
        return True


cdef inline bint is_superseded(vector[KeyEntry]* entries, size_t at) noexcept nogil:
    cdef size_t newer = at
    while newer and entries[0][newer - 1].rank >> 32 == entries[0][at].rank >> 32:
        newer -= 1
        if same_span(entries[0][newer].key, entries[0][at].key):
            return True
    return False


cdef inline bint has_no_state(const KeyEntry* entry) noexcept nogil:
    """It only says that older runs are out of date."""
    return entry.whole.end == entry.key.end + 1


cdef inline int add_span(Buffer buffer, Span span) except -1 nogil:
    buffer.cut(<char*>memcpy(buffer.room(span.end - span.at), span.at, span.end - span.at) + (span.end - span.at))
    return 0
