# `panel` with komatrain's own network. Drawing a page costs as much as an update of it, so it draws fewer.
base: panel
model:
  weights: panel-lite
  first_reach: null
train:
  generated_pages: 400
  average_ramp: 100
trainer:
  loader_core: true
