# Frozen SigLIP 2 and a small transformer decoder, trained on cross-entropy and then on CIDEr-D. Its settings were chosen
# on Flickr8k dev. `vqa-enrich fit --model.help lightning_app.captioner.CaptionerModule` says what each one means.
model:
  class_path: lightning_app.captioner.CaptionerModule
  init_args:
    network:
      encoder:
        name: google/siglip2-base-patch16-224
        image_size: null
        grid: 7
        stage: null
        align_cells: true
        precision: auto
        family: null
      decoder:
        kind: transformer
        width: 256
        layers: 2
        heads: 4
        # Overfitting limits the first stage, hence these four and the weight decay. More epochs don't help.
        dropout: 0.1
        feature_dropout: 0.4
        cell_dropout: 0.6
        word_dropout: 0.12
        ground_words: true  # by the whole photo: a match for each cell adds nothing
        pretrained: google-bert/bert-base-uncased
      # Five beams gain little for their cost, and a penalty of 1 trades BLEU-4 for CIDEr.
      search: {beams: 3, max_words: 30, length_penalty: 0.5, repeat_penalty: 1}
      fine_tune_encoder: false
      min_word_count: null
    optimization:
      optimizer: adamw  # Muon's lead in the first stage is gone after the second
      learning_rate: 2.0e-3
      weight_decay: 0.25
      schedule: cosine
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      encoder_rate: 0.1
      grounding_rate: 0.05
      start_rate: 0.2
    self_critical:
      share: 0.0625  # one epoch: three do no better
      learning_rate: 4.0e-5  # a higher rate with a temperature of 1 makes the captions worse
      samples: 5
      temperature: 0.5
      cross_entropy: 0.1
    label_smoothing: 0.1
data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
  init_args:
    batch_size: 32
length:
  epochs: 16
  usual_steps: 16  # a few hundred photos overfit with more epochs
checkpoint:
  monitor: val/cider
early_stopping:
  monitor: val/cider
  patience: 1000  # the schedule pays at its end
run:
  link: captioner.ckpt
