# A plain baseline: the first SigLIP, and the default's decoder on cross-entropy alone.
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder: {name: google/siglip-base-patch16-224, align_cells: false}
      decoder: {dropout: 0.2, feature_dropout: 0, cell_dropout: 0, word_dropout: 0, ground_words: false}
    optimization: {learning_rate: 1.0e-3, weight_decay: 0.1}
    label_smoothing: 0
    self_critical: {share: 0}
data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
trainer:
  max_epochs: 10
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
