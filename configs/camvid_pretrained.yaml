# U-Net on an ImageNet ResNet-50, for CamVid's eleven classes. Give data.root=FOLDER; add
# data.val_split=test to score the test split. The weights (98 MiB) are downloaded once.
base: camvid.yaml

model:
  name: unet_resnet50
  weights: timm/resnet50.a1_in1k

optimizer:
  lr: 0.001

train:
  epochs: 60
