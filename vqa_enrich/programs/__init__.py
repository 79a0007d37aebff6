"""A question -> the program of modules that answers it. There are no tensors here."""
