"""Running a recorded program again, so that one of its findings really happens."""
