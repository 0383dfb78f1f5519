"""Who owns what, and what runs after what. Pure: no driver, YAML or UI."""
