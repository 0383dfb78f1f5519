"""Calls on lanes, from a scenario or a recording, and how they are drawn. No widgets."""
