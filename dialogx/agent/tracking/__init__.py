"""Dialogue state: the tracker's inputs, its graph, and the state that follows from its outputs."""
