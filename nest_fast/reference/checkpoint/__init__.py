"""Saving an engine's open state, and keeping its keys at rest out of memory."""
