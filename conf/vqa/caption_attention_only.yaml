# Caption Attention Only: no modules, so all that it knows of the photo is the caption.
base: vqa/nmn_caption_attention.yaml
model:
  init_args:
    network:
      read_cells: none
