"""Searching over settings on one machine."""
