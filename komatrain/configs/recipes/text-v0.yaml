# The settings of the manga-text-detector-v0 model card: Ultralytics' stock loss, optimizer and augmentation.
#
# Where the augmentation differs from stock:
# - Hue, saturation and brightness go through albumentations' ColorJitter, with stock's ranges, not stock's HSV tables.
# - Stock adds Blur, MedianBlur, ToGray and CLAHE at 1% each if albumentations is installed. Here there is a
#   Gaussian blur and ToGray at 1% each.
# - A mosaic's other three pages come from the whole corpus, not from a buffer of recent ones.
# - A cut box is kept if 15% of it, or 24 px each way, is in view. Stock asks for 10%.
# - Pages are shrunk by area averaging, not bilinearly.
# And in the schedule: the learning rate falls every step, not every epoch; accumulation, momentum and the biases'
# learning rate have no warm-up of their own.
task: text
model:
  weights: yolo11s.pt
  size: 1024
train:
  epochs: 60
  patience: 100
  batch: 16
  accumulate: 4
  square: true
  optimizer: auto
  warmup_epochs: 3
  replay: false
augment:
  scale: 0.5
  translate: 0.1
  fliplr: 0.5
  mosaic: 1.0
  hue: 0.015
  saturation: 0.7
  brightness: 0.4
  grey: 0.01
  blur: 0.01
