"""Serving: the Agent, relevance and decoding on ONNX Runtime."""
