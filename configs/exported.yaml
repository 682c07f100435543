# Fine-tunes any classifier from Python: ferry.train("exported.yaml", model, data={"root": FOLDER}).
# For a file that ferry.export_model wrote, give model.file=FILE. docs/python.md has more.
task: classification
seed: 0

model:
  name: exported

data:
  batch_size: 32

augment:
  crop_scale: [0.35, 1.0]

loss:
  label_smoothing: 0.1

optimizer:
  name: adamw
  lr: 0.0002
  head_factor: 5 # The new head has more to learn than the rest.
  decay_norms_and_biases: false

schedule:
  name: cosine
  warmup_epochs: 1

train:
  epochs: 10
