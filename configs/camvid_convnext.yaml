# U-Net on an ImageNet-22k ConvNeXt, for CamVid's eleven classes. Give data.root=FOLDER; add
# data.val_split=test to score the test split. The weights (170 MiB) are downloaded once.
base: camvid.yaml

model:
  name: unet_convnext_tiny
  weights: timm/convnext_tiny.fb_in22k

optimizer:
  lr: 0.0002
  layer_decay: 0.9
  head_factor: 5 # The decoder starts from nothing.
  decay_norms_and_biases: false

train:
  epochs: 60
