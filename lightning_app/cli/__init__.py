"""The command line: options -> a function's arguments, or a run's config."""
