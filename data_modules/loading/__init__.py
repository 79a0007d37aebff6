"""Splits -> DataLoaders, on any number of devices."""
