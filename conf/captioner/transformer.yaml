# A plain baseline: the first SigLIP, and the default's decoder on cross-entropy alone.
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder:
        name: google/siglip-base-patch16-224
        image_size: null
        grid: 7
        stage: null
        align_cells: false
        precision: auto
        family: null
      decoder:
        kind: transformer
        width: 256
        layers: 2
        heads: 4
        dropout: 0.2
        feature_dropout: 0
        cell_dropout: 0
        word_dropout: 0
        ground_words: false
        pretrained: google-bert/bert-base-uncased
      search: {beams: 3, max_words: 30, length_penalty: 0.5, repeat_penalty: 0}
      fine_tune_encoder: false
      min_word_count: null
    optimization:
      optimizer: adamw
      learning_rate: 1.0e-3
      weight_decay: 0.1
      schedule: cosine
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      encoder_rate: 0.1
      grounding_rate: 0.05
      start_rate: 0.2
    self_critical: {share: 0, learning_rate: 4.0e-5, samples: 5, temperature: 0.5, cross_entropy: 0.1}
    label_smoothing: 0
data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
  init_args:
    batch_size: 32
trainer:
  max_epochs: 10
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
