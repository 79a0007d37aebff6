# The paper's Neural Module Network, and the base of its other systems.
model:
  class_path: lightning_app.vqa.VQAModule
  init_args:
    network:
      encoder:
        name: timm/vgg16.tv_in1k
        # conv5_3 at 224 px. For pool5 at 448 px, a map of the same size, set stage: null and image_size: 448.
        image_size: null
        grid: 14
        stage: -2
        align_cells: true
        precision: auto
        family: null
      tuned_layers: 0
      layout: {parse: short, max_leaves: 6, measure: none}
      modules: {open_vocabulary: false, find_width: 100, min_leaf_count: 2}
      question: {cell: lstm, word_width: 300, word_scale: 1, width: 1000, pooling: last, dropout: 0.1, min_word_count: 2}
      sentence: {name: null}
      caption: {cell: lstm, word_width: 300, word_scale: 1, width: 500, pooling: last, dropout: 0.1, min_word_count: 2}
      knowledge: {index: null, articles: 3}
      replier: {name: null, below: 0.5}
      read_cells: modules
      use_caption: false
      caption_attention: null
      copy_caption: false
      use_knowledge: false
      use_whole_image: false
      match_answers: false
      fusion: sum
      width: 500
      dropout: 0.5
      text_dropout: 0.5
      hidden_dropout: 0
      max_answers: 2000
      sources: []
      parts: []
    optimization:
      optimizer: adadelta
      learning_rate: 1
      weight_decay: 0
      schedule: constant
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      start_rate: 0.2
    caption_temperature: 0
    loss_scale: 10
data:
  class_path: data_modules.vqa.VQADataModule
  init_args:
    batch_size: 33  # images, and so about the paper's 100 questions
trainer:
  max_epochs: 12
  gradient_clip_val: 10
checkpoint:
  monitor: val/accuracy
early_stopping:
  monitor: val/accuracy
