# The shipped `text` model: no real page, and no pretraining on any. The corpus only validates. docs/starters.md has
# the commands that make all four starters.
base: text
model:
  weights: text
train:
  epochs: 3
  window: 320
  box_margin: 2.5
  average_decay: 0.995
  average_ramp: 300
  lr: 0.002
  finetune_lr: null
  repeats: 50000
  epoch_size: 11000
  generated: 1.0
  generated_pages: 5000
  # Real art draws more faint boxes than generated art does.
  least_confidence: 0.5
augment:
  any_size: 0.3
  focus: 0.65
  tone: 0.5
  blur: 0.1
