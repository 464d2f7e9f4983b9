"""Reading and writing files, written once for everything above."""
