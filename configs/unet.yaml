# U-Net from scratch: on scenes composed from the bundled digits, or on your own images and masks
# with data.root=FOLDER. Classes, the masks' encoding, crop size and epochs fit themselves.
task: segmentation
seed: 0

model:
  name: unet

data:
  batch_size: 8

loss:
  cross_entropy: 1
  dice: 1

optimizer:
  name: adamw
  lr: 0.002

schedule:
  name: one_cycle
