// Processor intrinsics and system calls. Nothing here needs more than any x86-64 or arm64 has.
#pragma once
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "needs a 64-bit little-endian target");

typedef signed char bytes16 __attribute__((vector_size(16)));

// A bit for each byte that a comparison has set.
#if defined(__SSE2__)
#include <emmintrin.h>
template <class Hits> static inline unsigned bits_of(Hits hits) { return _mm_movemask_epi8((__m128i)hits); }
#else
template <class Hits> static inline unsigned bits_of(Hits hits) {
    uint64_t half[2], top_bits = 0x8080808080808080, gather = 0x0002040810204081;
    memcpy(half, &hits, 16);
    return (half[0] & top_bits) * gather >> 56 | (half[1] & top_bits) * gather >> 56 << 8;
}
#endif
template <class Hits> static inline unsigned first_of(Hits hits) { return __builtin_ctz(bits_of(hits) | 0x10000); }

static inline bytes16 load16(const char *at) { bytes16 v; memcpy(&v, at, 16); return v; }
static inline uint64_t load8(const char *at) { uint64_t v; memcpy(&v, at, 8); return v; }

// Unlike memcpy, it may overlap; unlike memmove, it is never a call.
static inline void move32(char *out, const char *at) {
    bytes16 low = load16(at), high = load16(at + 16);
    memcpy(out, &low, 16);
    memcpy(out + 16, &high, 16);
}

static inline unsigned bits_equal(const char *at, signed char byte) { return bits_of(load16(at) == byte); }
static inline unsigned bits_between(const char *at, uint8_t low, uint8_t high) {
    typedef uint8_t unsigned16 __attribute__((vector_size(16)));
    return bits_of((unsigned16)load16(at) - low <= (uint8_t)(high - low));
}
static inline unsigned short_escape_bits(const char *at) {
    bytes16 v = load16(at);
    return bits_of((v == '"') | (v == 'n') | (v == 't') | (v == 'r'));
}
static inline unsigned bracket_bits(const char *at) {
    bytes16 folded = load16(at) | 0x20;
    return bits_of((folded == '{') | (folded == '}'));
}

// Each gives the index of the first such byte among sixteen, or 16.
static inline unsigned first_quote_or_backslash(const char *at) {
    bytes16 v = load16(at);
    return first_of((v == '"') | (v == '\\'));
}
static inline unsigned first_to_escape(const char *at) {
    bytes16 v = load16(at);
    return first_of((v == '"') | (v == '\\') | ((v & (signed char)0xe0) == 0));
}
static inline unsigned first_not_plain_ascii(const char *at) {
    bytes16 v = load16(at);
    return first_of((v == '"') | (v == '\\') | (v < 0x20));
}

// Whether sixteen bytes can be read from memory that we did not pad.
static inline bool within_page(const char *at) {
#ifdef NEST_CHECKED
    return false;
#else
    return ((uintptr_t)at & 4095) <= 4096 - 16;
#endif
}

// GCC takes a function that only prefetches for one with no effect, and drops the calls to it.
static inline void prefetch(const void *at) {
    __builtin_prefetch(at);
    asm volatile("");
}

static inline uint64_t fold_multiply(uint64_t a, uint64_t b) {
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#define starts_with(at, literal) (memcmp(at, literal, sizeof(literal) - 1) == 0)
#define put_literal(out, literal) ((char *)memcpy(out, literal, sizeof(literal) - 1) + sizeof(literal) - 1)
#define load_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define store_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define add_atomically(at, value) __atomic_add_fetch(at, value, __ATOMIC_RELAXED)

// Up to eight digits are split in halves within one word, with no branch on how many. That spills up to seven bytes.
static inline char *put_unsigned(char *out, uint64_t n) {
    if (n >= 100000000) return std::to_chars(out, out + 20, n).ptr;
    uint64_t fours = n / 10000 | n % 10000 << 32, high = fours * 10486 >> 20 & 0x7F0000007F;
    uint64_t pairs = high | (fours - 100 * high) << 16, tens = pairs * 103 >> 10 & 0x000F000F000F000F;
    uint64_t digits = tens | (pairs - 10 * tens) << 8;
    unsigned zeros = __builtin_ctzll(digits | 1ULL << 56) / 8;
    digits = (digits | 0x3030303030303030) >> 8 * zeros;
    return (char *)memcpy(out, &digits, 8) + 8 - zeros;
}
static inline char *put_shortest(char *out, double x, bool plain) {
    return std::to_chars(out, out + 31, x, plain ? std::chars_format::fixed : std::chars_format::scientific).ptr;
}
// Of a number in wire spelling. One that is too small for a double may leave `x` as it was.
static inline void parse_double(const char *start, const char *end, double *x) {
#if defined(__cpp_lib_to_chars)
    std::from_chars(start, end, *x);
#else  // libc++, whose `from_chars` takes no floats. `strtod` gets no point, since that would depend on the locale.
    static const double tens[] = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const size_t most = 768;  // of the digits after so many, all that matters is whether any is not zero
    char digits[most + 24];
    size_t count = 0;
    uint64_t whole = 0;
    int64_t exponent = 0, written = 0;
    bool negative = *start == '-', is_fraction = false;
    for (start += negative; start < end && (*start | 0x20) != 'e'; start++) {
        exponent -= is_fraction;
        if (*start == '.') is_fraction = true;
        else if (count > most) exponent++, digits[most] |= *start != '0';
        else if (count || *start != '0') digits[count++] = *start, whole = 10 * whole + (*start - '0');
    }
    if (start < end) std::from_chars(start + 1 + (start[1] == '+'), end, written);
    exponent += written;
    if (count <= 15 && -15 <= exponent && exponent <= 0) {
        *x = whole / tens[-exponent];  // both are exact, so this rounds once
    } else {
        digits[count] = 'e';
        *std::to_chars(digits + count + 1, digits + count + 22, exponent).ptr = 0;
        *x = strtod(digits, NULL);
    }
    *x = negative ? -*x : *x;
#endif
}

// A thread's first exception allocates, and glibc ends the process if it cannot. So allocate while there is memory.
static inline void prepare_to_throw() {
    volatile int uncaught = std::uncaught_exceptions();
    (void)uncaught;
}

// AddressSanitizer sees a region as one block, unless it is told which parts have been handed out.
#ifdef NEST_CHECKED
#include <sanitizer/asan_interface.h>
static inline void forbid(const void *at, size_t size) { __asan_poison_memory_region(at, size); }
static inline void permit(const void *at, size_t size) { __asan_unpoison_memory_region(at, size); }
#else
static inline void forbid(const void *, size_t) {}
static inline void permit(const void *, size_t) {}
#endif

// Advice only: where the system has no such thing, pages arrive at first touch.
static inline void advise_huge_pages(char *at, size_t size, bool wanted) {
#ifdef MADV_HUGEPAGE
    madvise(at, size, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}
static inline void prefault(char *at, size_t size) {
#ifdef __linux__
    madvise(at, size, 23 /* MADV_POPULATE_WRITE, Linux 5.14 */);
#endif
}
static inline char *map_private(size_t size) {
    void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return at == MAP_FAILED ? NULL : (char *)at;
}
// The blocks are reserved first, because a full disk under a mapping would be a SIGBUS.
static inline char *map_scratch_file(char *name_template, size_t size) {
    void *at = MAP_FAILED;
#ifdef __linux__
    int file = mkostemp(name_template, O_CLOEXEC);
    if (file < 0) return NULL;
    unlink(name_template);
    if (posix_fallocate(file, 0, size) == 0) at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
#endif
    return at == MAP_FAILED ? NULL : (char *)at;
}
