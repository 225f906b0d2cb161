"""Pretrained models to a verified bundle of ONNX graphs."""
