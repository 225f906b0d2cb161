"""Hierarchical and flat dialogue models, composed from shared parts."""
