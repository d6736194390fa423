# `panel` with komatrain's own network. Drawing a page costs as much as an update of it, so it draws fewer.
base: panel
model:
  weights: lite
  first_reach: null
train:
  generated_pages: 700
  average_ramp: 100
trainer:
  loader_core: true
