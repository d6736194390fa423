# `text` with komatrain's own network.
base: text
model:
  weights: lite
  first_reach: null
trainer:
  loader_core: true
