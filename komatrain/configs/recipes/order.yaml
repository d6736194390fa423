# Each pair of panels is judged knowing how the whole page cuts apart. Generated layouts supply the dense pages,
# four-panel columns and spreads that a corpus may lack.
task: order
order:
  features: page
  booster: histogram
  trees: 80
  depth: 5
  lr: 0.15
  generated_pages: 1500
  jitter: 0.01
