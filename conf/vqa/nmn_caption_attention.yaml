# NMN + Caption Attention: the question picks words from the caption.
base: vqa/nmn_caption.yaml
model:
  init_args:
    network:
      caption_attention: 200
