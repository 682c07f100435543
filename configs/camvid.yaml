# U-Net from scratch on CamVid's eleven classes. Give data.root=FOLDER; add data.val_split=test
# to score the test split.
base: unet.yaml

augment:
  brightness: 0.2

loss:
  balance: true

train:
  epochs: 100
