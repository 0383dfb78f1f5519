"""Listeners to the events, one file for each format."""
