"""What the process that checks a recording tells the UI. Nothing here imports Textual."""
