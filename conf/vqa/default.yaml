# A module network on frozen SigLIP 2, enriched by the frozen captioner. Its settings were chosen on the VQA slice.
# `vqa-enrich fit --model.help lightning_app.vqa.VQAModule` says what each one means.
model:
  class_path: lightning_app.vqa.VQAModule
  init_args:
    network:
      encoder:
        name: google/siglip2-base-patch16-224
        image_size: null
        grid: 7
        stage: null
        align_cells: true  # `find` and answer matching gain more from this than from any other setting
        precision: auto
        family: null
      tuned_layers: 0
      layout: {parse: program, max_leaves: 12, measure: count}
      # `find` keeps its learnt correction, since that is all it has on photos that SigLIP doesn't understand.
      modules: {open_vocabulary: true, find_width: 128, min_leaf_count: 2}
      question: {cell: gru, word_width: 128, word_scale: 0.1, width: 256, pooling: max, dropout: 0.1, min_word_count: 2}
      sentence: {name: sentence-transformers/all-MiniLM-L6-v2}
      caption: {cell: gru, word_width: 128, word_scale: 0.1, width: 256, pooling: max, dropout: 0.1, min_word_count: 2}
      knowledge: {index: null, articles: 3}
      replier: {name: null, below: 0.5}
      read_cells: modules
      use_caption: true  # one a photo: eight told the network no more
      caption_attention: 128
      copy_caption: true
      use_knowledge: false  # it needs Java and an index, and adds nothing that the slice can show
      use_whole_image: true
      match_answers: true
      fusion: gated
      width: 384
      dropout: 0.4
      text_dropout: 0
      hidden_dropout: 0.4
      max_answers: 2000
      sources: []
      parts: []
    optimization:
      optimizer: adamw
      learning_rate: 2.0e-3
      weight_decay: 0.1
      schedule: cosine
      warmup: 0.05
      step_epochs: 5
      step_factor: 0.9
      encoder_rate: 0.05
      start_rate: 0.2  # at 1, FROM forgets what it knew, and at 0.03 it hardly learns new answers
    caption_temperature: 0.8  # makes captions of the captioner's own training photos about as weak as those of new ones
    loss_scale: 1
data:
  class_path: data_modules.vqa.VQADataModule
  init_args:
    batch_size: 32
length:
  epochs: 4
  usual_steps: 270  # small data gains from more epochs
checkpoint:
  monitor: val/accuracy
early_stopping:
  monitor: val/accuracy
  patience: 1000  # the schedule pays at its end
run:
  link: vqa.ckpt
