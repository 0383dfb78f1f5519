"""Accepting GPU nodes: verdicts, burn-in, and runs on a whole fleet."""
