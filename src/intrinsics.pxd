from libc.stdint cimport uint8_t, uint64_t


cdef extern from "intrinsics.h" nogil:
    uint64_t load8(const char* at)
    unsigned bits_equal(const char* at, char byte)
    unsigned bits_between(const char* at, uint8_t low, uint8_t high)
    unsigned short_escape_bits(const char* at)
    unsigned bracket_bits(const char* at)
    unsigned first_quote_or_backslash(const char* at)
    unsigned first_to_escape(const char* at)
    unsigned first_not_plain_ascii(const char* at)
    bint within_page(const char* at)
    uint64_t fold_multiply(uint64_t a, uint64_t b)
    int leading_zeros "__builtin_clzll"(uint64_t n)
    int trailing_zeros "__builtin_ctz"(unsigned n)
    void prefetch(const void* at)

    bint starts_with(const char* at, const char* literal)
    void move32(char* out, const char* at)
    char* put_literal(char* out, const char* literal)
    size_t load_acquire(size_t* at)
    void store_release(size_t* at, size_t value)
    size_t add_atomically(size_t* at, size_t value)

    char* put_unsigned(char* out, uint64_t n)
    char* put_shortest(char* out, double x, bint plain)
    void parse_double(const char* start, const char* end, double* x)

    void prepare_to_throw()
    void forbid(const void* at, size_t size)
    void permit(const void* at, size_t size)

    void advise_huge_pages(char* at, size_t size, bint wanted)
    void prefault(char* at, size_t size)
    char* map_private(size_t size)
    char* map_scratch_file(char* name_template, size_t size)
