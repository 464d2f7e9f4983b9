"""The ways into a log."""
