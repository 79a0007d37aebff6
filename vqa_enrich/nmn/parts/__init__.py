"""What a module network adds up into an answer, one part a file. Start at `base.py`."""
