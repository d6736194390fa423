# `panel` with komatrain's own network.
base: panel
model:
  weights: lite
  first_reach: null
