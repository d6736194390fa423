# `panel` with komatrain's own network, which learns fast enough for a quicker average.
base: panel
model:
  weights: lite
  first_reach: null
train:
  average_decay: 0.995
  average_ramp: 100
trainer:
  loader_core: true
