# Longest Parse: every noun, verb and adjective is a leaf.
base: vqa/nmn.yaml
model:
  init_args:
    network:
      layout: {parse: longest}
