"""Text for people. Whatever came from an event or a file is shown as text, never as markup or terminal codes."""

import sys


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(message: object) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)
