"""One widget a file. Each draws what it is shown, and asks for changes with messages."""
