# The captioning paper's search for its CNN and LSTM: batch size and learning rate in log space, 20 epochs each.
program: lightning_app
method: random
run_cap: 12
metric: {name: val/bleu4, goal: maximize}
parameters:
  # The paper's 8 to 256 captions, at five an image.
  data.batch_size: {distribution: q_log_uniform_values, min: 2, max: 51, q: 1}
  model.optimization.learning_rate: {distribution: log_uniform_values, min: 1.0e-5, max: 0.1}
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --config=conf/captioner/cnn_lstm.yaml
  - '--config={trainer: {max_epochs: 20}}'
  - --run.wandb=true
  - --run.link=null
  - ${args}
