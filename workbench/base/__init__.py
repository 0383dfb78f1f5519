"""What all other packages build on. It imports nothing of theirs."""
