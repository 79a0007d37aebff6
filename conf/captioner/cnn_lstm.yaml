# The captioning paper's baseline: Inception V3's pooled vector is the first input of a one-layer LSTM.
# The batch and the rate are from the ranges that the paper searches.
# The paper trains the encoder too: --model.network.fine_tune_encoder=true
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder:
        name: timm/inception_v3.tv_in1k
        image_size: null
        grid: 1
        stage: null
        align_cells: true
        precision: auto
        family: null
      decoder:
        kind: lstm
        width: 256
        layers: 1
        heads: 4
        dropout: 0.2
        feature_dropout: 0.4
        cell_dropout: 0.6
        word_dropout: 0.12
        ground_words: true
        pretrained: google-bert/bert-base-uncased
      search: {beams: 3, max_words: 30, length_penalty: 0.5, repeat_penalty: 0}
      fine_tune_encoder: false
      min_word_count: null
    optimization:
      optimizer: adam
      learning_rate: 1.5e-3
      weight_decay: 0
      schedule: constant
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
    batch_size: 13  # images, and so about 64 captions
trainer:
  max_epochs: 50
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
