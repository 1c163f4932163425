"""Users' text made safe for a terminal."""


def printable(text: str) -> str:
    """Control characters in a column's name could move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
