"""Files -> typed records -> cached tensors -> batches."""
