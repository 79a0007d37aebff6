# Frozen SigLIP 2 and a small transformer decoder, trained on cross-entropy and then on CIDEr-D.
# `--print_config` lists every setting with its default.
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    optimization:
      learning_rate: 2.0e-3
      weight_decay: 0.25
data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
length:
  epochs: 16
  usual_steps: 16
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
  patience: 1000  # the schedule pays at its end
run:
  link: captioner.ckpt
