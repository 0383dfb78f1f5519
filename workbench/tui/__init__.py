"""The terminal UI: a listener to the same events as the reports, with no GPU logic."""
