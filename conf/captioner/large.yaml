# The default on SigLIP 2 large, for a GPU. Encoding takes about five times as long, and the cache 133 kB a photo.
base: captioner/default.yaml
model:
  init_args:
    network:
      encoder: {name: google/siglip2-large-patch16-256, grid: 8}
