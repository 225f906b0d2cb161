"""Readers of dialogue files, shared by import, training and evaluation."""

from dialogx.corpora.reader import read_chats
from dialogx.corpora.references import read_references

__all__ = ["read_chats", "read_references"]
