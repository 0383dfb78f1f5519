"""Running cases in worker processes, and the events that tell of it."""
