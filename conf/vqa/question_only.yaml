# A blind baseline: what the question gives away by itself.
base: vqa/nmn.yaml
model:
  init_args:
    network:
      read_cells: none
