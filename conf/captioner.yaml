# Default captioner.
