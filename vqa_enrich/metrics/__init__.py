"""Caption and VQA scores. Only `accumulators` imports torch, so scoring a file starts quickly."""
