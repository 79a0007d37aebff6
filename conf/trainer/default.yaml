# Beneath every recipe. The three callbacks have sections of their own, so --trainer.callbacks adds to them.
trainer:
  default_root_dir: runs
  devices: 1
  num_sanity_val_steps: 0
  enable_model_summary: false
  log_every_n_steps: 10
checkpoint:  # Lightning's ModelCheckpoint. A recipe names the score to monitor.
  mode: max
  filename: best
early_stopping:  # Lightning's EarlyStopping
  mode: max
  patience: 5
  strict: false  # max_steps can end a run before any validation
last:  # keeps last.ckpt, for --resume
  every_seconds: 120
