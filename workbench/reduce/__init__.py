"""From one finding of a recording to two short scenarios: the bug, and its fix."""
