# Fine-tunes BERT on a table of texts and labels. Give data.root=FILE, in CSV, TSV or JSON Lines.
# The weights (420 MiB) are downloaded once. For DistilBERT or another BERT, change only
# model.weights; docs/text.md has more.
task: classification # Or multilabel, or regression.
seed: 0

model:
  name: bert
  weights: google-bert/bert-base-uncased

data:
  batch_size: 32
  max_tokens: 128

optimizer:
  name: adamw
  lr: 0.00003
  weight_decay: 0.01
  decay_norms_and_biases: false
  clip_norm: 1

schedule:
  name: poly
  power: 1 # The learning rate falls in a straight line.
  warmup_epochs: 0.2
