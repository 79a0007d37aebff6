# The captioning paper's baseline: Inception V3's pooled vector is the first input of a one-layer LSTM.
# The batch and the rate are from the ranges that the paper searches.
# The paper trains the encoder too: --model.network.fine_tune_encoder=true
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder: {name: timm/inception_v3.tv_in1k, grid: 1}
      decoder: {kind: lstm, width: 256, layers: 1, dropout: 0.2}
    optimization: {optimizer: adam, learning_rate: 1.5e-3, weight_decay: 0, schedule: constant}
    label_smoothing: 0
    self_critical: {share: 0}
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
