# Fine-tunes DINOv2's small vision transformer. Give data.root=FOLDER. The weights (84 MiB) are
# downloaded once.
base: convnext.yaml

model:
  weights: timm/vit_small_patch14_dinov2.lvd142m

data:
  image_size: 224 # The weights were trained at 518, which takes far longer.
  center_crop: 0.875

optimizer:
  lr: 0.00005
  layer_decay: 0.75
  head_factor: 20
