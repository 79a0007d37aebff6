"""A user's own tables, and finding the photos that they name."""
