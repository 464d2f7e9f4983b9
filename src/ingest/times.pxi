# Reading times. As the scanner does, this declines what is rare or wrong: `parse_time` is the rule.
#
# Each reader takes padded wire bytes, and stops at the quote, comma or brace that ends them.

cdef struct Moment:  # a time as it is written; a part that could not be read is negative
    int year  # from 1
    int month  # from 1
    int day  # from 1
    int hour  # of 24
    int minute  # from 0
    int second  # from 0; a leap second is declined
    int millisecond  # from 0


cdef int DAYS_BEFORE_MONTH[13]
DAYS_BEFORE_MONTH[:] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


cdef inline int64_t within_years(int64_t at) noexcept nogil:
    return at if MIN_TIME <= at <= MAX_TIME else NO_TIME


cdef inline int64_t stated_time(const Value* at) noexcept nogil:
    """The time that a payload's `at` states, if it is one."""
    cdef const char* start = <const char*>at.at
    if not is_number(at) or at.size > 16 or not is_integer(start, start + at.size):
        return NO_TIME
    cdef int64_t size = parse_digits(start + (start[0] == c'-'), start + at.size)
    return within_years(-size if start[0] == c'-' else size)


cdef inline int64_t time_at(const Moment* at, int minutes_ahead) noexcept nogil:
    if not (at.year >= 1 and 1 <= at.month <= 12 and 0 <= at.hour < 24 and 0 <= at.minute < 60 and 0 <= at.second < 60):
        return NO_TIME
    cdef bint leap = at.year % 4 == 0 and (at.year % 100 != 0 or at.year % 400 == 0)
    cdef int64_t years = at.year - 1, days = DAYS_BEFORE_MONTH[at.month - 1] + (leap and at.month > 2) + at.day - 1
    if at.day < 1 or days >= DAYS_BEFORE_MONTH[at.month] + (leap and at.month >= 2) or at.millisecond < 0:
        return NO_TIME
    days += 365 * years + years // 4 - years // 100 + years // 400
    cdef int64_t minutes = (24 * days + at.hour) * 60 + at.minute - minutes_ahead
    return within_years(MIN_TIME + (60 * minutes + at.second) * 1000 + at.millisecond)


cdef inline int take_digits(const char** at, int fewest, int most) noexcept nogil:
    cdef int count = 0, number = 0
    while count < most and is_digit(at[0][count]):
        number = 10 * number + at[0][count] - c'0'
        count += 1
    at[0] += count
    return number if count >= fewest else -1


cdef inline bint take_byte(const char** at, char byte) noexcept nogil:
    cdef bint found = at[0][0] == byte
    at[0] += found
    return found


cdef inline int take_fraction(const char** at) noexcept nogil:
    """The digits after a point, as thousandths."""
    cdef const char* start = at[0]
    cdef int number = take_digits(at, 1, 3)
    number *= 100 if at[0] == start + 1 else 10 if at[0] == start + 2 else 1
    at[0] = skip_digits(at[0])
    return number


cdef inline int64_t iso_time(const char* at, const char* end) noexcept nogil:
    cdef Moment moment = Moment(take_digits(&at, 4, 4), 0, 0, 0, 0, 0, 0)
    cdef int sign, hours = 0, minutes = 0
    cdef bint extended = take_byte(&at, c'-')
    moment.month = take_digits(&at, 2, 2)
    moment.day = take_digits(&at, 2, 2) if not extended or take_byte(&at, c'-') else -1
    if extended and at == end:
        return time_at(&moment, 0)
    if not (take_byte(&at, c'T') or (extended and take_byte(&at, c' '))):
        return NO_TIME
    moment.hour = take_digits(&at, 2, 2)
    moment.minute = take_digits(&at, 2, 2) if not extended or take_byte(&at, c':') else -1
    if take_byte(&at, c':') if extended else is_digit(at[0]):
        moment.second = take_digits(&at, 2, 2)
        if take_byte(&at, c'.') or take_byte(&at, c','):
            moment.millisecond = take_fraction(&at)
    if at == end:
        return time_at(&moment, 0)
    take_byte(&at, c' ')
    sign = 1 if take_byte(&at, c'+') else -1 if take_byte(&at, c'-') else 0
    if sign:
        hours = take_digits(&at, 2, 2)
        if take_byte(&at, c':') or at != end:
            minutes = take_digits(&at, 2, 2)
    else:
        at += 3 if starts_with(at, b"UTC") else 1 if at[0] == c'Z' else SLACK
    if at != end or not (0 <= hours < 24 and 0 <= minutes < 60):
        return NO_TIME
    return time_at(&moment, sign * (60 * hours + minutes))


cdef inline int64_t counted_time(const char* at, const char* end, int power) noexcept nogil:
    """A number of units of 10**power milliseconds."""
    cdef const char* point = skip_digits(at)
    cdef int thousandths = 0
    if point == at or point - at + power > 15:
        return NO_TIME
    cdef int64_t whole = parse_digits(at, point + min(power, 0))
    at = point
    if take_byte(&at, c'.'):
        thousandths = take_fraction(&at)
    if at != end or thousandths < 0:
        return NO_TIME
    return within_years(1000 * whole + thousandths if power > 0 else whole)


cdef int64_t patterned_time(const char* at, const char* end, const char* pattern) noexcept nogil:
    """By a `strptime` format of plain numbers, and of ASCII that stands for itself."""
    cdef Moment moment = Moment(0, 1, 1, 0, 0, 0, 0)
    cdef const char* start
    while pattern[0] and at < end:
        if pattern[0] != c'%':
            if pattern[0] == c'\\' or not take_byte(&at, pattern[0]):
                return NO_TIME
        elif pattern[1] == c'Y':
            moment.year = take_digits(&at, 4, 4)
        elif pattern[1] == c'm':
            moment.month = take_digits(&at, 1, 2)
        elif pattern[1] == c'd':
            moment.day = take_digits(&at, 1, 2)
        elif pattern[1] == c'H':
            moment.hour = take_digits(&at, 1, 2)
        elif pattern[1] == c'M':
            moment.minute = take_digits(&at, 1, 2)
        elif pattern[1] == c'S':
            moment.second = take_digits(&at, 1, 2)
        elif pattern[1] == c'f':
            start = at
            moment.millisecond = take_fraction(&at)
            if at - start > 6:
                return NO_TIME
        else:
            return NO_TIME
        pattern += 1 + (pattern[0] == c'%')
    return time_at(&moment, 0) if at == end and not pattern[0] else NO_TIME


@cython.final
@cython.no_gc
@cython.internal
cdef class TimeReader:
    cdef object time_format
    cdef bytes spelled_format  # holds `pattern`
    cdef const char* pattern  # NULL unless the format is for `strptime`
    cdef bint counts  # the format is a unit,
    cdef int power  # of ten to this many milliseconds

    def __cinit__(self, time_format):
        self.time_format = time_format
        self.counts, self.power = time_format in TIME_UNITS, TIME_UNITS.get(time_format, 0)
        if time_format is not None and not self.counts:
            self.spelled_format = time_format.encode()
            self.pattern = self.spelled_format

    cdef inline int read(self, const Value* value, int64_t* at) except -1 nogil:
        """NO_TIME if it is none."""
        cdef bint quoted = is_string(value)
        at[0] = NO_TIME
        if not quoted and not is_number(value):
            return 0
        cdef const char* start = <const char*>value.at + quoted
        cdef const char* end = <const char*>value.at + value.size - quoted
        if self.pattern != NULL:
            at[0] = patterned_time(start, end, self.pattern)
        elif self.counts:
            at[0] = counted_time(start, end, self.power)
        else:
            at[0] = iso_time(start, end)
        return self.read_slowly(value, at) if at[0] == NO_TIME else 0

    cdef int read_slowly(self, const Value* value, int64_t* at) except -1 with gil:
        """Far quicker than the slow way for the whole line."""
        try:
            at[0] = parse_time(decode(value) if is_string(value) else wire_bytes(value).decode(), self.time_format)
        except ValueError:
            pass
        return 0
