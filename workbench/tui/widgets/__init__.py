"""One widget a file. Each draws what it is shown."""
