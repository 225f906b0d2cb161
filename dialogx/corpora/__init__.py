"""Readers of dialogue files, shared by import, training and evaluation."""

from dialogx.corpora.reader import read_chats

__all__ = ["read_chats"]
