# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 4
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: .
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder:
        name: tiny/siglip
        revision: null
        image_size: null
        grid: 2
        stage: null
        align_cells: true
        precision: float32
      decoder:
        kind: transformer
        width: 16
        layers: 1
        heads: 2
        dropout: 0.1
        feature_dropout: 0.4
        cell_dropout: 0.6
        word_dropout: 0.12
        ground_words: true
        pretrained: google-bert/bert-base-uncased
      search:
        beams: 3
        max_words: 12
        length_penalty: 0.5
      fine_tune_encoder: false
      min_word_count: null
    optimization:
      optimizer: adamw
      learning_rate: 0.02
      weight_decay: 0.25
      schedule: cosine
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      encoder_rate: 0.1
      grounding_rate: 0.05
      start_rate: 0.2
    self_critical:
      share: 0.0625
      learning_rate: 4.0e-05
      samples: 5
      temperature: 0.5
      cross_entropy: 0.1
    label_smoothing: 0.1
data:
  class_path: data_modules.coco.CocoDataModule
  init_args:
    root: data
    holdout: null
    train_on_val: false
    batch_size: 4
    workers: null
    predict_split: test
    download: false
    mirror: null
base: null
dataset: null
start_from: null
resume: null
run:
  name: stopped_captioner
  link: null
  captioner_recipe: null
  wandb: false
length:
  epochs: 16
  usual_steps: 16
checkpoint:
  dirpath: null
  filename: best
  monitor: val/cider
  verbose: false
  save_last: null
  save_top_k: 1
  save_on_exception: false
  save_weights_only: false
  mode: max
  auto_insert_metric_name: true
  every_n_train_steps: null
  train_time_interval: null
  every_n_epochs: null
  save_on_train_epoch_end: null
  enable_version_counter: true
early_stopping:
  monitor: val/cider
  min_delta: 0.0
  patience: 1000
  verbose: false
  mode: max
  strict: false
  check_finite: true
  stopping_threshold: null
  divergence_threshold: null
  check_on_train_epoch_end: null
  log_rank_zero_only: false
last:
  every_seconds: 120.0
ckpt_path: null
weights_only: null
