"""Pure functions of a log, written once for both cores."""

# How much each reading lists unless it is told otherwise. Its counts are always whole.
SUMMARY_ENTRIES = 10_000  # for each counter
DIGEST_KEYS = 200
GROWTH_KEYS = 20
