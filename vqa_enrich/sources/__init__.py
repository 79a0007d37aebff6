"""What gives the module network text about a photo or a question. Start at `base.py`."""
