"""The captioner: a decoder over frozen image features, and beam search."""
