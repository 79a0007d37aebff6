"""What a preprocessor works on: labelled records, their photos, and a cache."""
