"""Measurements that need training code too: learnt metrics, and comparisons of the zoo."""
