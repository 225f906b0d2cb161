"""`dialogx serve`: the HTTP API and the audit pages. docs/server.md is the guide."""
