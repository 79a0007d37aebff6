# Around the default captioner.
program: lightning_app
method: bayes
run_cap: 20
metric: {name: val/cider, goal: maximize}
parameters:
  model.optimization.learning_rate: {distribution: log_uniform_values, min: 5.0e-4, max: 5.0e-3}
  model.optimization.weight_decay: {distribution: log_uniform_values, min: 0.03, max: 0.5}
  model.network.decoder.layers: {min: 2, max: 4}
  model.network.decoder.cell_dropout: {min: 0.2, max: 0.8}
  model.network.decoder.ground_words: {values: [true, false]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --config=conf/captioner/default.yaml
  - --run.wandb=true
  - --run.link=null
  - ${args}
