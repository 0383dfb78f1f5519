"""The things that a scenario names. The checker knows them only as ids."""
