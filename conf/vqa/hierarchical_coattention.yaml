# Alternating hierarchical co-attention, with the sizes and optimiser of Lu et al. (2016).
base: vqa/nmn.yaml
model:
  init_args:
    network:
      read_cells: coattention
      question: {width: 512, dropout: 0.5}
      fusion: sum_tanh
      width: 1024
      hidden_dropout: 0.5
    optimization: {optimizer: rmsprop, learning_rate: 4.0e-4}
    loss_scale: 1
