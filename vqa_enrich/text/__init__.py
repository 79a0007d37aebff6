"""Text -> tokens, numbers and pretrained vectors."""
