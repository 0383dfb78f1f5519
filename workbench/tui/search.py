"""What the user has typed after `/`, for a recording."""

import re


class Search:
    """Commas separate its terms, all of which must match. `a.py:1` does not match `a.py:12`."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        self.terms = [
            re.compile(re.escape(term) + r"(?!\d)" * term[-1].isdigit(), re.IGNORECASE)
            for term in map(str.strip, text.split(","))
            if term
        ]

    def __bool__(self) -> bool:
        return bool(self.terms)

    def matches(self, text: str) -> bool:
        return all(term.search(text) for term in self.terms)
