# What the membrane's cursor hands out.

cdef struct Claimed:
    size_t offset  # of a tuple of a claimed type
    Cause cause  # which its answer carries on
    Account* account  # of its wave, held for as long as an answer may come


cdef inline bint is_dropped(const Claimed* claimed) noexcept nogil:
    return claimed.offset < claimed.account.stopped_at


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Claim:
    """A swept tuple of a claimed type, and where in its wave it stands."""

    cdef readonly WaveTuple tuple
    cdef Claimed claimed
    cdef LoopGuard guard  # which owns the account

    def __dealloc__(self):
        let_go(&self.claimed.account)

    @property
    def dropped(self):
        return is_dropped(&self.claimed)

    def miscorrelation(self, list answer):
        """Why `answer` is not an answer to this tuple, or None."""
        cdef Reply reply = reply_in(answer[0]) if len(answer) == 1 else None
        if reply is not None and reply.asked == self.tuple.row:
            return None
        return miscorrelation(self.tuple, answer)
