"""Pretrained models that write text, which serve as captioners and repliers."""
