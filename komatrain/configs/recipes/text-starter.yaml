# The shipped `text` model: no pretraining, and no real page. The corpus only validates. To make it again:
#   komatrain generate --out generated --books 60 --pages 2 --val-books 58 --style manga --style western
#   komatrain train text-starter data=generated out=text-starter
base: text
model:
  weights: yolo11n.yaml
train:
  epochs: 8
  window: 320
  box_margin: 0
  average_decay: 0.995
  batch: 16
  lr: 0.004
  repeats: 5000
  epoch_size: 8000
  generated: 1.0
  generated_pages: 4000
  # Real art draws more faint boxes than generated art does, and below this they break the crop budget.
  least_confidence: 0.35
  # Some people box text far more loosely than the generator does.
  least_cap: 1.0
augment:
  scale: 0.35
  tone: 0.5
  blur: 0.15
trainer:
  devices: 2
