"""Fetching and unpacking a data set's files."""
