# ViT's class token, through a linear layer and ReLU, is the prefix of a causal pretrained BERT.
# The paper says one layer and BERT has twelve: --model.network.decoder.layers=12
base: captioner/cnn_lstm.yaml
model:
  init_args:
    network:
      encoder: {name: google/vit-base-patch16-224}
      decoder: {kind: bert, pretrained: google-bert/bert-base-uncased, width: 768, heads: 12, layers: 2, dropout: 0.1}
    optimization: {learning_rate: 1.0e-4, weight_decay: 4.0e-4, schedule: step, step_epochs: 5, step_factor: 0.9}
trainer:
  max_epochs: 20
