"""`vqa-enrich serve`: a page and an HTTP API for one model."""
