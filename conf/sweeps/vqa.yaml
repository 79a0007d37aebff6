# Around the default module network.
program: lightning_app
method: bayes
run_cap: 20
metric: {name: val/accuracy, goal: maximize}
parameters:
  data.batch_size: {values: [16, 32, 64]}
  model.optimization.learning_rate: {distribution: log_uniform_values, min: 5.0e-4, max: 5.0e-3}
  model.network.width: {values: [256, 384, 512]}
  model.network.dropout: {min: 0.1, max: 0.5}
  model.network.caption_attention: {values: [null, 128]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --config=conf/vqa/default.yaml
  - --run.wandb=true
  - --run.link=null
  - ${args}
