"""The screens of a recorded program, saved or live. Another process checks it: see `feed`."""
