"""A detector's forward pass in PyTorch, onnxruntime or LiteRT."""
