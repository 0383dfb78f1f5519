"""Running cases in worker processes, and the events that report on them."""
