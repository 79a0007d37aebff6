"""The subcommands. Each is a typed function whose docstring is its help.

Each imports torch only when it is called, so `--help` and `score` never wait for it.
"""
