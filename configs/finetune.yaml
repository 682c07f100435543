# Fine-tunes a ResNet-18 that was trained on ImageNet: the config for a few hundred photographs.
# Give data.root=FOLDER. The weights (45 MiB) are downloaded once; docs/fine-tuning.md has more.
task: classification
seed: 0

model:
  name: resnet18
  weights: timm/resnet18.a1_in1k

data:
  batch_size: 32

augment:
  crop_scale: [0.35, 1.0]

loss:
  label_smoothing: 0.1

optimizer:
  name: adamw
  lr: 0.0002
  decay_norms_and_biases: false
  lr_factors: [fc=10] # The new head has more to learn than the rest.

schedule:
  name: cosine
  warmup_epochs: 1

train:
  epochs: 10
