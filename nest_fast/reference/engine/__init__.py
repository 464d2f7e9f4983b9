"""The propagation loop and its units."""
