"""A recording: its format, and the one reader that turns it into the checker's calls."""
