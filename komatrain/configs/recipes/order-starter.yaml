# The shipped `order` model, which has seen generated layouts alone. The corpus is the one of text-starter.
base: order
order:
  generated_pages: 6000
  trees: 120
  folds: 2
