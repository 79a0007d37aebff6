"""A trained model in a file or an export's folder."""
