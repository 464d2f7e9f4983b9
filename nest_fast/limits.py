"""The stated limits, the same in both cores."""

MAX_DEPTH = 128  # levels of objects and arrays in a payload, which is itself the first
MAX_TUPLE_BYTES = 64 << 20  # a tuple's key and payload together, as they are written, less a fact's time
MAX_LINE_BYTES = 128 << 20  # a line of a file, with whatever spacing and escapes it came in
MAX_ROW_BYTES = 8 << 20  # a row of CSV, or a record of a JSON array
MAX_COLUMNS = 10_000  # of a table that is made from tuples
MAX_COLUMN_MEMBERS = 1000  # an object with more names, over all rows, is a map and stays one column of JSON text
MAX_UNIT_PARTS = 10_000  # rules of a knot, clauses of a rule, and demands or gates of a bind
MIN_INTEGER = -(1 << 63)
MAX_INTEGER = (1 << 64) - 1
MIN_TIME, MAX_TIME = -62_135_596_800_000, 253_402_300_799_999  # milliseconds since 1970: the years 1 to 9999

# A log that may use a scratch file keeps this much in private memory before it does; under `ulimit -d`, at
# most a sixteenth of that cap.
PRIVATE_BYTES = 256 << 20

FEED_WINDOW = 1 << 16  # facts of held keys that a feed passes over, to reach those of other keys

# The stop for runaway waves. Each tuple carries the knots, processors and controllers that led to it, and reaching one
# of them again is a lap. A controller counts once for each type that it claims. A knot makes no lap when it adopts the
# response to its own request, or is given a fact from outside meanwhile, and within a `budget` only an episode's first
# request is charged. A ring that fans out could fill memory before its first lap, so past `FREE_ECHOES` each further
# branch to the same knot is a lap that costs 1. A wave is stopped when it adds to one of three sums that is past its
# limit: its own cost, the cost of its call (or fed fact), or that call's number of laps.
DEFAULT_LOOP_LIMIT = 10_000  # what the laps that descend from one seed may cost
WORLD_LAP_COST = 1  # a lap through a controller or Python code, which may decide to stop
CLOSED_LAP_COST = 100  # a lap of built-in knots and descriptors alone, which hardly can
LAP_BYTES_PER_COST = 1024  # a lap costs one more for each of these in what drives it, or in the answer that led to it
FREE_SHARE = 25  # a seed's first `loop_limit // FREE_SHARE` is not charged to its batch
BATCH_FACTOR = 20  # all the seeds of one call may cost `loop_limit * BATCH_FACTOR` beyond that
FREE_LAPS = 4  # of each seed, which are not counted for its batch
BATCH_LAPS_FACTOR = 100  # all the seeds of one call may make `loop_limit * BATCH_LAPS_FACTOR` laps beyond those
FREE_ECHOES = 16  # times in a row that one fact may reach a knot again, by other branches, on the way to a ring
WIDEST_FACTOR = 100  # with no ring ahead, it may do so this many times `loop_limit`, or its default if that is more
PROCESSOR_STAGES = 8  # types that a processor may answer in turn without making a lap
