# Text is local, so this trains on small windows at page scale, and predicts on whole pages.
task: text
model:
  weights: text
  size: 896
  any_size: true
  iou: 0.5
  first_reach: 3
train:
  epochs: 30
  repeats: 12
  batch: 8
  window: 256
  # Between touching balloons there is no room to pad, and a crop may lose 1% of its text but hold 10% of the next.
  box_margin: 2.5
  generated_pages: 1000
  folds: 2
  optimizer: Muon
  lr: 0.003
  finetune_lr: 0.0005
  weight_decay: 0.05
  warmup_steps: 30
  norm_momentum: 0.1
  average_decay: 0.98
  average_ramp: 30
augment:
  scale: 0.3
  any_size: 0.25
  stretch: 0.1
  focus: 0.75
  tone: 0.3
  grey: 0.2
  invert: 0.03
  blur: 0.05
trainer:
  gpu_batch: 32
