# The default on SigLIP 2 large, for a GPU. A captioner of captioner/large shares its features.
base: vqa/default.yaml
model:
  init_args:
    network:
      encoder: {name: google/siglip2-large-patch16-256, grid: 8}
