# For example_own_dataset, which registers these three names.
data:
  name: stripes
  options:
    count: 2000
    directions: 6
    noise: 60
  batch_size: 50

model:
  name: one_layer
  options:
    width: 16

loss:
  name: hinge

optimizer:
  name: adamw
  lr: 0.02

train:
  epochs: 4
