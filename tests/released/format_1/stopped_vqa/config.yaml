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
  class_path: lightning_app.vqa.VQAModule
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
      layout:
        parse: longest
        max_leaves: 6
        measure: count
      modules:
        open_vocabulary: true
        find_width: 8
        min_leaf_count: 2
      question:
        cell: gru
        word_width: 8
        word_scale: 0.1
        width: 8
        pooling: max
        dropout: 0.1
        min_word_count: 2
      sentence:
        name: tiny/bert
        revision: null
        width: null
      caption:
        cell: gru
        word_width: 8
        word_scale: 0.1
        width: 8
        pooling: max
        dropout: 0.1
        min_word_count: 2
      knowledge:
        index: null
        articles: 3
        fingerprint: null
        width: 300
      read_cells: modules
      use_caption: true
      caption_attention: 8
      copy_caption: true
      use_knowledge: false
      use_whole_image: true
      match_answers: true
      fusion: gated
      width: 16
      dropout: 0.4
      text_dropout: 0.0
      hidden_dropout: 0.4
      max_answers: 2000
    optimization:
      optimizer: adamw
      learning_rate: 0.02
      weight_decay: 0.1
      schedule: cosine
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      encoder_rate: 0.1
      grounding_rate: 0.05
      start_rate: 0.2
    captioner: captioner_of_other_scripts.ckpt
    captions: null
    caption_temperature: 0.8
    loss_scale: 1.0
data:
  class_path: data_modules.own.OwnDataModule
  init_args:
    file: questions.csv
    images: null
    val_share: 0.1
    drop_bad_rows: false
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
  name: stopped_vqa
  link: null
  captioner_recipe: null
  wandb: false
length:
  epochs: 4
  usual_steps: 270
checkpoint:
  dirpath: null
  filename: best
  monitor: val/accuracy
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
  monitor: val/accuracy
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
