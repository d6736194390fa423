# The shipped `panel` model. It is made like text-starter, from the same corpus.
base: panel
model:
  weights: yolo11n.yaml
train:
  epochs: 8
  batch: 16
  lr: 0.004
  repeats: 5000
  epoch_size: 8000
  generated: 1.0
  generated_pages: 10000
  least_confidence: 0.4
  # People box panels more loosely than the generator does.
  least_cap: 0.1
augment:
  stretch: 0.15
  degrees: 0.7
  tone: 0.5
  blur: 0.1
trainer:
  devices: 2
