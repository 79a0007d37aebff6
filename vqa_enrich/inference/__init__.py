"""A checkpoint put to work on photos and questions. Start at `model.py`."""
