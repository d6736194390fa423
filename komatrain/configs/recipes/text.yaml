# Text is local, so this trains on small windows at page scale, and predicts on whole pages.
task: text
model:
  weights: text
  size: 896
  iou: 0.5
  first_reach: 3
train:
  epochs: 30
  repeats: 12
  batch: 8
  window: 256
  lr: 0.003
  finetune_lr: 0.001
  weight_decay: 0.05
  warmup_steps: 30
  norm_momentum: 0.1
  average_decay: 0.98
  average_ramp: 30
augment:
  scale: 0.3
  stretch: 0.1
  focus: 0.75
  tone: 0.3
  grey: 0.2
  invert: 0.03
  blur: 0.05
