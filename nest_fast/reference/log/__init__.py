"""The log, and what Python sees of it."""
