# Memory that never moves, and a scratch buffer that may.

cdef enum ArenaBytes:
    # Every block here may be read and written this far past its end, so copies go by whole vectors.
    SLACK = 32
    FIRST_REGION_BYTES = 1 << 10
    MAPPED_REGION_BYTES = 256 << 10  # from this size on, regions come straight from the system
    LARGEST_REGION_BYTES = 32 << 20
    HUGE_PAGE_BYTES = 2 << 20
    # Faulting pages in runs keeps all but one call in hundreds clear of the kernel.
    PREFAULT_BYTES = 64 << 10

from posix.resource cimport RLIMIT_DATA, getrlimit, rlimit

cdef size_t PRIVATE_BYTES = limits.PRIVATE_BYTES


cdef int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError("the log cannot grow: no more memory")


cdef inline size_t round_up(size_t size, size_t power_of_two) noexcept nogil:
    return (size + power_of_two - 1) & ~(power_of_two - 1)


@cython.final
@cython.no_gc
@cython.internal
cdef class Scratch:
    """Where the arenas of one log go once they hold `PRIVATE_BYTES` between them."""

    cdef object folder
    cdef char name_template[4096]  # empty if the folder's name is too long
    cdef size_t private_bytes  # asked for so far, by all of them

    def __cinit__(self, folder):
        global PRIVATE_BYTES
        cdef rlimit cap
        getrlimit(RLIMIT_DATA, &cap)  # a log, its facts and their sorting each take a share, beside the libraries
        PRIVATE_BYTES = min(<size_t>limits.PRIVATE_BYTES, <size_t>cap.rlim_cur // 16)
        self.folder = os.path.abspath(folder)
        cdef bytes name = os.fsencode(os.path.join(self.folder, ".nest-scratch-XXXXXX"))
        if <size_t>len(name) < sizeof(self.name_template):
            memcpy(self.name_template, <const char*>name, len(name))

    cdef char* map(self, size_t size) noexcept nogil:
        """A file-backed region; or NULL, while private memory will do or if the folder has no room."""
        cdef char name[4096]
        if add_atomically(&self.private_bytes, size) <= PRIVATE_BYTES or self.name_template[0] == 0:
            return NULL
        memcpy(name, self.name_template, sizeof(name))
        return map_scratch_file(name, size)


cdef struct Region:  # stands at the start of the memory that it describes
    Region* previous  # of the same arena, or NULL
    size_t size  # with this header and the slack
    bint in_file  # mapped from a scratch file, not private


cdef struct ArenaState:  # all of an arena's state, so that a copy of it is a mark to rewind to
    Region* region  # the newest
    char* cursor  # the next byte to hand out; cursor <= ready <= end
    char* ready  # pages up to here are faulted in
    char* end  # SLACK before the end of the region
    size_t capacity  # from the start of the region to `end`
    size_t earlier_bytes  # used in the regions before this one


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Arena:
    """A bump allocator for one writer. What it has handed out may be read from any thread."""

    cdef ArenaState state
    cdef Scratch scratch  # or None, to stay in private memory
    cdef bint bulk  # throughput matters more than pauses just now, so use huge pages

    def __dealloc__(self):
        self.release_after(NULL)

    cdef inline char* allocate(self, size_t size) except NULL nogil:
        if size >= <size_t>(self.state.ready - self.state.cursor):
            self.make_room(size)
        cdef char* start = self.state.cursor
        self.state.cursor = start + size
        permit(start, size + SLACK)
        return start

    cdef inline void* allocate_aligned(self, size_t size) except NULL nogil:
        cdef size_t start = round_up(<size_t>self.allocate(size + 7), 8)
        self.state.cursor = <char*>start + size
        return <void*>start

    cdef inline void* allocate_zeroed(self, size_t size) except NULL nogil:
        return memset(self.allocate_aligned(size), 0, size)

    cdef inline const char* keep(self, const char* padded, size_t size) except NULL nogil:
        cdef char* kept = self.allocate(size)
        put_padded(kept, padded, size)
        return kept

    cdef size_t used_bytes(self) noexcept nogil:
        # Another thread may be between regions, so clamp rather than follow the region pointer.
        return self.state.earlier_bytes + self.state.capacity - min(
            <size_t>(self.state.end - self.state.cursor), self.state.capacity
        )

    cdef void rewind(self, const ArenaState* mark) noexcept nogil:
        self.release_after(mark.region)
        self.state = mark[0]
        if mark.region != NULL:
            forbid(mark.cursor + SLACK, mark.end - mark.cursor)

    cdef int make_room(self, size_t size) except -1 nogil:
        if size >= <size_t>(self.state.end - self.state.cursor):
            self.add_region(size)
        if self.state.ready == self.state.end:
            return 0
        cdef bint huge = self.bulk and self.state.region.size > HUGE_PAGE_BYTES
        cdef size_t step = HUGE_PAGE_BYTES if huge else PREFAULT_BYTES
        cdef char* start = self.state.ready
        cdef char* stop = min(<char*>round_up(<size_t>self.state.cursor + size + 1, step), self.state.end)
        if huge and not self.state.region.in_file:
            advise_huge_pages(start, stop - start, True)
        prefault(start, stop - start)
        self.state.ready = stop
        return 0

    cdef int add_region(self, size_t at_least) except -1 nogil:
        cdef size_t size = FIRST_REGION_BYTES if self.state.region == NULL else 4 * self.state.region.size
        if size > 2 * HUGE_PAGE_BYTES:  # what is asked for counts as private, and many parsers each have an arena
            size //= 2
        cdef char* start = NULL
        size = max(min(size, <size_t>LARGEST_REGION_BYTES), at_least + sizeof(Region) + SLACK + 1)
        cdef bint mapped = size >= MAPPED_REGION_BYTES
        if mapped:
            size = round_up(size, PREFAULT_BYTES)
            if self.scratch is not None:
                start = self.scratch.map(size)
        cdef bint in_file = start != NULL
        if not in_file:
            start = map_private(size) if mapped else <char*>malloc(size)
            if start == NULL:
                out_of_memory()
            if mapped:  # a huge page can take milliseconds to find, which only bulk work may spend
                advise_huge_pages(start, size, self.bulk)
        (<Region*>start)[0] = Region(self.state.region, size, in_file)
        forbid(start + sizeof(Region), size - sizeof(Region))
        cdef char* end = start + size - SLACK
        cdef char* ready = start if mapped else end
        self.state = ArenaState(<Region*>start, start + sizeof(Region), ready, end, size - SLACK, self.used_bytes())
        return 0

    cdef void release_after(self, Region* kept) noexcept nogil:
        cdef Region* region
        while self.state.region != kept:
            region = self.state.region
            self.state.region = region.previous
            permit(region, region.size)
            if region.size >= MAPPED_REGION_BYTES:
                munmap(region, region.size)
            else:
                free(region)


cdef inline Arena new_arena(Scratch scratch):
    cdef Arena arena = Arena.__new__(Arena)
    arena.scratch = scratch
    return arena


cdef inline char* put_padded(char* out, const char* padded, size_t size) noexcept nogil:
    """Copy, spilling up to SLACK bytes on both sides: far quicker than memcpy for short runs."""
    move32(out, padded)  # within one arena, the padding of the source may be where the copy goes
    if size > SLACK:
        if size <= 2 * SLACK:
            move32(out + SLACK, padded + SLACK)
        else:
            memcpy(out + SLACK, padded + SLACK, size - SLACK)
    return out + size


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(16)
cdef class Buffer:
    """Bytes being put together."""

    cdef char* start
    cdef size_t size
    cdef size_t capacity  # without the slack

    def __dealloc__(self):
        free(self.start)

    cdef inline char* room(self, size_t size) except NULL nogil:
        """The end, with `size` bytes free after it. Call `cut` when they are written."""
        if self.size + size >= self.capacity:
            self.grow(size)
        return self.start + self.size

    cdef inline char* room_at(self, char* end, size_t size) except NULL nogil:
        """As `room`, for one who has written up to `end` and not yet cut."""
        if end + size < self.start + self.capacity:
            return end
        self.cut(end)
        return self.room(size)

    cdef inline char* restart(self, size_t size) except NULL nogil:
        self.size = 0
        return self.room(size)

    cdef inline void cut(self, const char* end) noexcept nogil:
        self.size = end - self.start

    cdef inline int add_byte(self, char byte) except -1 nogil:
        self.room(1)[0] = byte
        self.size += 1
        return 0

    cdef inline int add(self, const char* padded, size_t size) except -1 nogil:
        self.cut(put_padded(self.room(size), padded, size))
        return 0

    cdef int grow(self, size_t size) except -1 nogil:
        cdef size_t capacity = max(2 * self.capacity, self.size + size + 512)
        cdef char* start = <char*>realloc(self.start, capacity + SLACK)
        if start == NULL:
            out_of_memory()
        self.start = start
        self.capacity = capacity
        return 0

    cdef inline void shrink(self) noexcept nogil:
        """Give back what one outsized value took."""
        if self.capacity > HUGE_PAGE_BYTES:
            free(self.start)
            self.start = NULL
            self.size = self.capacity = 0
