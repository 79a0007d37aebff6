"""Photos and text -> a network's batches, for training and for `ask` alike. Start at `base.py`."""
