# The shipped `panel` model. It is made like text-starter, from the same corpus.
base: panel
model:
  weights: yolo11n.yaml
train:
  minutes: 11
  batch: 16
  lr: 0.004
  repeats: 5000
  epoch_size: 8000
  generated: 1.0
  generated_pages: 5000
  least_confidence: 0.4
augment:
  stretch: 0.15
  tone: 0.5
  blur: 0.1
trainer:
  devices: 2
