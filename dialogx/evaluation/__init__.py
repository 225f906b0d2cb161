"""Measurements of an exported bundle."""
