"""The captioner: three decoders over image features, and beam search."""
