# `text` with komatrain's own network.
base: text
model:
  weights: text-lite
  first_reach: null
train:
  # Drawing a page costs more than an update of this network, so it draws fewer.
  generated_pages: 200
  lr: 0.002
  average_decay: 0.995
  average_ramp: 300
trainer:
  loader_core: true
