"""`dialogx init`: adds dialogx to a Rasa project's files, without importing Rasa."""
