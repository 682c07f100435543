# Fits only a new last layer on DINOv2's features, which are computed once: the config for a PC
# with no GPU. Give data.root=FOLDER.
base: dinov2.yaml

model:
  linear_probe: true

optimizer:
  lr: 0.002
  layer_decay: 1
  head_factor: 1
