# An array whose items never move: chunks double from 16 items to 4096, and then stay that size.

cdef enum ChunkBits:
    FIRST_CHUNK_BITS = 4
    FULL_CHUNK_BITS = 12  # a new chunk is faulted in at once, which is the longest pause of a call


cdef struct Vector:  # all zero when empty; its owner counts the items and supplies the arena
    char** chunks  # a directory that is outgrown stays valid, for readers on other threads
    size_t chunk_count  # the directory doubles when this is a power of two
    size_t capacity  # items that the chunks can hold
    size_t first  # the index of its first item


cdef inline void* vector_at(const Vector* items, size_t index, size_t item_size) noexcept nogil:
    cdef int bits
    index -= items.first
    if index >> FULL_CHUNK_BITS:
        return (
            items.chunks[FULL_CHUNK_BITS - FIRST_CHUNK_BITS + (index >> FULL_CHUNK_BITS)]
            + (index & ((1 << FULL_CHUNK_BITS) - 1)) * item_size
        )
    if index >> FIRST_CHUNK_BITS:
        bits = 63 - leading_zeros(index)
        return items.chunks[bits - FIRST_CHUNK_BITS + 1] + (index - (<size_t>1 << bits)) * item_size
    return items.chunks[0] + index * item_size


cdef inline void* vector_reach(Vector* items, size_t index, size_t item_size, Arena arena) except NULL nogil:
    """The place for the item at `index`, which is at most one past those placed before."""
    if index - items.first == items.capacity:
        vector_grow(items, item_size, arena)
    return vector_at(items, index, item_size)


cdef int vector_grow(Vector* items, size_t item_size, Arena arena) except -1 nogil:
    cdef size_t count = items.chunk_count
    cdef size_t added = min(max(items.capacity, <size_t>1 << FIRST_CHUNK_BITS), <size_t>1 << FULL_CHUNK_BITS)
    cdef char** chunks
    if count & (count - 1) == 0:
        chunks = <char**>arena.allocate_aligned(max(2 * count, <size_t>1) * sizeof(char*))
        if count:
            memcpy(chunks, items.chunks, count * sizeof(char*))
        store_release(<size_t*>&items.chunks, <size_t>chunks)
    items.chunks[count] = <char*>arena.allocate_aligned(added * item_size)
    items.chunk_count += 1
    items.capacity += added
    return 0
