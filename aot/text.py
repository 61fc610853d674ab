"""Small pieces of text for people."""


def printable(text: str) -> str:
    """With control characters spelled out, so that a name from a model cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
