"""A second opinion: a pretrained model replies where the network is unsure. Start at `consulting.py`."""
