# A module network on frozen SigLIP 2, enriched by the frozen captioner. `--print_config` lists every setting.
model:
  class_path: lightning_app.vqa.VQAModule
  init_args:
    optimization:
      learning_rate: 2.0e-3
      weight_decay: 0.1
data:
  class_path: data_modules.vqa.VQADataModule
length:
  epochs: 4
  usual_steps: 270
checkpoint:
  monitor: val/accuracy
early_stopping:
  monitor: val/accuracy
  patience: 1000  # the schedule pays at its end
run:
  link: vqa.ckpt
