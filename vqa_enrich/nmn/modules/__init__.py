"""The modules that a layout is made of, one kind a file.

Each kind has the paper's form, and an open one that works for any word. Attention maps are logarithms, so a product
of maps is a sum that can't underflow.
"""
