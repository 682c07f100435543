# ResNet-18 from scratch: on the bundled digits, or on your own images with data.root=FOLDER.
# Image size, channels, augmentation and epochs fit themselves to the data.
# With few photographs, finetune.yaml does far better.
# docs/configs.md lists every key.
task: classification
seed: 0

model:
  name: resnet18

data:
  batch_size: 64

loss:
  label_smoothing: 0.1

optimizer:
  name: sgd
  lr: auto # 0.05 for SGD
  nesterov: true

schedule:
  name: cosine
  warmup_epochs: 1

train:
  epochs: auto # 4 for digits, 60 for photographs, more for a small set
  precision: auto
