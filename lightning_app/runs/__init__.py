"""A run of `fit`, `validate`, `test` or `predict`, and what it leaves in its folder. Start at `run.py`."""
