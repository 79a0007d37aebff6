# NMN + External Knowledge Source: articles on the question's nouns seed the question's LSTM.
base: vqa/nmn.yaml
model:
  init_args:
    network:
      use_knowledge: true
