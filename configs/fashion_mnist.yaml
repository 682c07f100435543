# ResNet-18 on Fashion-MNIST, which is downloaded unless data.root names a copy.
base: resnet18.yaml

model:
  stem: small

data:
  root: fashion-mnist
  batch_size: 256

augment:
  flip: 0.5
  erase: 0.5

optimizer:
  lr: 0.2

train:
  epochs: 30
