"""Running a program with the shim in it, and receiving what it does."""
