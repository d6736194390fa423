# The shipped `panel` model. It is made like text-starter, from the same corpus.
base: panel
model:
  weights: panel
train:
  epochs: 3
  lr: 0.002
  finetune_lr: null
  repeats: 50000
  epoch_size: 10000
  generated: 1.0
  generated_pages: 8000
  least_confidence: 0.5
augment:
  squared: 0.15
  degrees: 0.7
  tone: 0.5
  blur: 0.1
