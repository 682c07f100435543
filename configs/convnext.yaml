# Fine-tunes a ConvNeXt that was trained on ImageNet-22k: the first config to try on photographs.
# Give data.root=FOLDER. The weights (170 MiB) are downloaded once. For another backbone, change
# only model.weights; docs/fine-tuning.md has more.
task: classification
seed: 0

model:
  name: auto # The weights decide the model, the image size and the normalisation.
  weights: timm/convnext_tiny.fb_in22k

data:
  batch_size: 32

augment:
  crop_scale: [0.35, 1.0]

loss:
  label_smoothing: 0.1

optimizer:
  name: adamw
  lr: 0.0002
  layer_decay: 0.8 # Each block learns at this share of the next one's rate.
  head_factor: 5 # The new head has more to learn than the rest.
  decay_norms_and_biases: false

schedule:
  name: cosine
  warmup_epochs: 1
