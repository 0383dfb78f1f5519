"""What was found wrong: its evidence, its words, and the reports of a recording."""
