# ResNet-18 from scratch on Imagenette, in fp16. Give data.root=FOLDER, with train/ and val/.
base: resnet18.yaml

optimizer:
  lr: 0.05
  weight_decay: 0.0005

schedule:
  name: one_cycle
  warmup_epochs: 0

train:
  epochs: 60
  precision: fp16
