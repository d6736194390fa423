# The settings of the Inkwell panel detector's model card. All else is stock, as in text-v0.
base: text-v0
task: panel
model:
  weights: yolov8n.pt
  size: 640
train:
  epochs: 300
  patience: 30
