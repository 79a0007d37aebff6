# The captioning paper's four runs of ViT and BERT, 4 epochs each.
program: lightning_app
method: grid
metric: {name: val/bleu4, goal: maximize}
parameters:
  data.batch_size: {values: [6, 13]}  # the paper's 32 and 64 captions, at five an image
  model.optimization.learning_rate: {values: [0.0001, 0.003]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --config=conf/captioner/vit_bert.yaml
  - '--config={trainer: {max_epochs: 4}}'
  - --run.wandb=true
  - --run.link=null
  - ${args}
