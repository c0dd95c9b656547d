"""A file as a stream of tokens. Line ends matter only to comments and to messages."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from hindsight_jax.errors import InputError

HEADER = ("discount", "values", "states", "actions", "observations")
KEYWORDS = {*HEADER, *"start include exclude reward cost uniform identity reset T O R".split()}  # noqa: SIM905
NAME = "[A-Za-z][A-Za-z0-9_-]*+"

_TOKEN = re.compile(
    rf"""
    \#[^\r\n]*+
    | (?P<mark>[:*+-])
    | (?P<number>(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+(?![.,/]))
    | (?P<word>{NAME}(?![\w.\ufffd]))
    | (?P<stray>[^\s:\#\ufeff\x1a]++)  # Some editors leave a byte-order mark or a final Ctrl-Z.
    """,
    re.VERBOSE,
)
_HINTS = {
    "\ufffd": "Outside comments, a file is plain ASCII",
    ",": "Separate items by spaces, and write decimals with a point",
    "/": "Write fractions as decimals, and begin comments with #",
}
_LONGEST_QUOTE = 40


class Token(NamedTuple):
    kind: str | None  # a group of _TOKEN, or "end"
    text: str
    place: int  # in the file's text

    @property
    def is_name(self) -> bool:
        return self.kind == "word" and self.text not in KEYWORDS

    def __str__(self) -> str:
        if self.kind == "end":
            return "the end of the file"
        return repr(self.text[:_LONGEST_QUOTE] + "…" * (len(self.text) > _LONGEST_QUOTE))


class Tokens:
    """`next` is the token that `take` will return, and `after` the one that follows it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._stream = self._scan()
        self.next, self.after = next(self._stream), next(self._stream)

    def take(self) -> Token:
        taken, self.next, self.after = self.next, self.after, next(self._stream)
        return taken

    def skip(self, text: str) -> bool:
        """Take the next token if it is `text`."""
        return self.next.text == text and bool(self.take())

    def at_number(self) -> bool:
        return self.next.kind == "number" or self.next.text in ("+", "-")

    def number(self, wanted: str) -> float:
        sign = self.take().text if self.next.text in ("+", "-") else ""
        if self.next.kind != "number":
            self.expected(wanted)
        return float(sign + self.take().text)

    def expected(self, wanted: str) -> NoReturn:
        self.fail(f"expected {wanted}, but found {self.next}")

    def fail(self, cause: str, place: int | None = None) -> NoReturn:
        line = self.line(self.next.place if place is None else place)
        raise InputError(f"line {line}: {cause}")

    def line(self, place: int) -> int:
        feeds, returns, both = (self._text.count(end, 0, place) for end in ("\n", "\r", "\r\n"))
        return 1 + feeds + returns - both

    def _scan(self) -> Iterator[Token]:
        place = 0
        for match in _TOKEN.finditer(self._text):
            if kind := match.lastgroup:
                token = Token(kind, match[0], place := match.start())
                if kind == "stray":
                    hints = (f". {hint}" for mark, hint in _HINTS.items() if mark in token.text)
                    self.fail(f"{token} is neither a name nor a number{next(hints, '')}", place)
                yield token
        while True:
            yield Token("end", "", place)
