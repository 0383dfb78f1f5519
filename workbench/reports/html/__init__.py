"""One self-contained page, for a run or for a comparison of runs."""
