# A small CNN on handwritten digits: the bundled sample, or all of MNIST with data.root=mnist.
task: classification
seed: 0

model:
  name: small_cnn

data:
  batch_size: 128

loss:
  label_smoothing: 0.1

optimizer:
  name: sgd
  lr: 0.1
  nesterov: true

schedule:
  name: cosine
  warmup_epochs: 0.5

train:
  epochs: 8
