# NMN + Caption Information: an LSTM reads the caption, and its vector is added to the modules' output.
base: vqa/nmn.yaml
model:
  init_args:
    network:
      use_caption: true
run:
  captioner_recipe: captioner/default  # without captions it would be another system, so a table gets a captioner too
