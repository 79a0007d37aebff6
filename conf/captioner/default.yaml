# Frozen SigLIP and a small transformer decoder. `--print_config` lists every setting with its default.
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    optimization:
      learning_rate: 1.0e-3
      weight_decay: 0.1
data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
trainer:
  max_epochs: 10
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
run:
  link: captioner.ckpt
