# `text` with komatrain's own network.
base: text
model:
  weights: lite
  first_reach: null
