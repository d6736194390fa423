# The shipped `panel-lite` model. Panel pages are small, so it can afford the middle size.
base: panel-starter
model:
  weights: lite-m
  first_reach: null
train:
  epochs: 4
  epoch_size: 26000
  average_decay: 0.998
trainer:
  loader_core: true
