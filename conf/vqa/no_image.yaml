# The default network, blind: what the questions give away by themselves.
base: vqa/default.yaml
model:
  init_args:
    network:
      read_cells: none
      use_caption: false
      use_whole_image: false
      match_answers: false
run:
  link: null
