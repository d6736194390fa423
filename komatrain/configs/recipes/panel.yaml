# Panels are large, so this trains and predicts on small whole pages. Collages and generated pages supply the
# full-bleed layouts and hairline gutters that a small corpus lacks.
task: panel
model:
  weights: panel
  size: 384
  any_size: true
  iou: 0.6
  first_reach: 1.5
train:
  epochs: 30
  repeats: 8
  batch: 8
  # People box a panel outside its border. The shipped weights learnt this margin, and their operating point needs it.
  box_margin: 4
  generated: 0.2
  generated_pages: 2000
  folds: 2
  optimizer: Muon
  lr: 0.003
  finetune_lr: 0.0005
  weight_decay: 0.05
  warmup_steps: 30
  norm_momentum: 0.1
  average_decay: 0.995
  average_ramp: 300
augment:
  scale: 0.1
  stretch: 0.2
  translate: 0.03
  collage: 0.6
  fliplr: 0.5
  flipud: 0.3
  tone: 0.3
  grey: 0.2
  invert: 0.03
