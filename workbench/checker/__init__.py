"""The checker: calls in, hazards out. It knows no back end, no scenario and no name."""
