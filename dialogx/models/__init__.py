"""PyTorch models, for training and export."""
