"""Arithmetic and formulas: one parser, one typed tree, and two evaluators that agree."""
