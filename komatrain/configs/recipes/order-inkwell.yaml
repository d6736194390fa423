# The Inkwell reading-order card: 14 features of each ordered pair of panels, and classic gradient boosting.
task: order
order:
  features: pair
  booster: exact
  trees: 100
  depth: 4
  lr: 0.1
