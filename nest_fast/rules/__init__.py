"""What both cores check, and the words in which they refuse."""
