"""What every other package shares: errors, settings, turns, selection, prompts, bundles."""
