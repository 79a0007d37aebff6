"""Writing results to a terminal or a file."""
