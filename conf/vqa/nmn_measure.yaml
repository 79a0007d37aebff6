# Measure Module: the root of "how many" questions reads the attention map alone.
base: vqa/nmn.yaml
model:
  init_args:
    network:
      layout: {measure: count}
