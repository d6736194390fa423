# The shipped `text-lite` model.
base: text-starter
model:
  weights: lite
  first_reach: null
train:
  epochs: 6
  epoch_size: 40000
  average_decay: 0.998
trainer:
  loader_core: true
