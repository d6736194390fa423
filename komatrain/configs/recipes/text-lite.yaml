# `text` with komatrain's own network.
base: text
model:
  weights: lite
  first_reach: null
train:
  lr: 0.002
  average_decay: 0.995
  average_ramp: 300
trainer:
  loader_core: true
