"""The relevance log for people and for other programs: pages, CSV and JSON Lines."""
