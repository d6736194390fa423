"""Detectors as ONNX and TFLite files."""
