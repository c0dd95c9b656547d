"""The header and the start statement."""

import difflib
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hindsight_jax.errors import InputError
from hindsight_jax.models.table_env import MAX_LABELS, check_sizes
from hindsight_jax.pomdp_files.tokens import HEADER, KEYWORDS, Token, Tokens
from hindsight_jax.table import sums_to_one

_SIGNS = {"reward": 1.0, "rewards": 1.0, "cost": -1.0, "costs": -1.0}


class Elements:
    """The states, the actions or the observations."""

    def __init__(self, kind: str, tokens: Tokens) -> None:
        self.kind, self._tokens = kind, tokens
        self._numbers: dict[str, int] = {}
        self.labels: Sequence[Any] = self._count() if tokens.at_number() else self._names()

    def __len__(self) -> int:
        return len(self.labels)

    def take(self) -> int:
        """Read a name or a position."""
        tokens, token = self._tokens, self._tokens.next
        if token.text in self._numbers:
            return self._numbers[tokens.take().text]
        if token.text.isdigit():
            return self.position(tokens.take())
        if not token.is_name:
            tokens.expected(f"the name or position of one of the {self.kind}s")
        by_folded_name = {name.casefold(): name for name in self._numbers}
        close = difflib.get_close_matches(token.text.casefold(), by_folded_name, n=1)
        hint = f". Did you mean {by_folded_name[close[0]]!r}?" if close else ""
        tokens.fail(f"unknown {self.kind} {token}{hint}")

    def position(self, token: Token) -> int:
        if (number := float(token.text)) >= len(self):
            cause = f"there is no {self.kind} {token}: they are numbered 0 to {len(self) - 1}"
            self._tokens.fail(cause, token.place)
        return int(number)

    def _count(self) -> range:
        tokens, token = self._tokens, self._tokens.next
        if not token.text.isdigit() or not 1 <= float(token.text) <= MAX_LABELS:
            tokens.fail(f"the number of {self.kind}s must be from 1 to {MAX_LABELS:,}, not {token}")
        tokens.take()
        if tokens.next.kind == "number":
            tokens.fail(f"{self.kind}s take one count, or names that begin with a letter")
        return range(int(float(token.text)))

    def _names(self) -> tuple[str, ...]:
        tokens = self._tokens
        while at_listed_name(tokens):
            if tokens.next.text in self._numbers:
                tokens.fail(f"the {self.kind} {tokens.next} is named twice")
            if len(self._numbers) == MAX_LABELS:
                tokens.fail(f"there are more than {MAX_LABELS:,} {self.kind}s, which is the limit")
            self._numbers[tokens.take().text] = len(self._numbers)
        if tokens.next.text in KEYWORDS and tokens.after.text not in (":", "include", "exclude"):
            tokens.fail(f"{tokens.next} is a keyword: it cannot be a name, or lacks its colon")
        if not self._numbers:
            tokens.expected(f"the number of {self.kind}s, or their names")
        return tuple(self._numbers)


class Header(NamedTuple):
    states: Elements
    actions: Elements
    observations: Elements
    discount: float | None = None
    values: float = 1.0  # the sign that turns the file's numbers into rewards


def read_header(tokens: Tokens) -> Header:
    items: dict[str, Any] = {}
    while (item := tokens.next).text in HEADER:
        tokens.take()
        take_colon(tokens, item.text)
        if item.text == "discount":
            items["discount"] = discount = tokens.number("the discount")
            if not 0 <= discount <= 1:
                tokens.fail(f"the discount must be from 0 to 1, not {discount:g}", item.place)
        elif item.text == "values":
            if tokens.next.text not in _SIGNS:
                tokens.expected("reward or cost")
            items["values"] = _SIGNS[tokens.take().text]
        elif item.text in items:
            tokens.fail(f"the {item.text} are declared twice", item.place)
        else:
            items[item.text] = Elements(item.text.removesuffix("s"), tokens)
    if item.kind != "end" and item.text not in ("start", "T", "O", "OO", "R"):
        refuse_statement(tokens)
    for kind in ("states", "actions", "observations"):
        if kind not in items:
            mdp = ". Without them it is an MDP, not a POMDP" * (kind == "observations")
            tokens.fail(f"the header must declare `{kind}:` before {item}{mdp}")
    header = Header(**items)
    try:
        check_sizes(len(header.states), len(header.actions), len(header.observations))
    except InputError as error:
        tokens.fail(str(error))
    return header


def read_start(tokens: Tokens, states: Elements) -> np.ndarray:
    """[S] the probabilities, which sum to 1."""
    place, weights = tokens.next.place, np.ones(len(states))
    if tokens.skip("start"):
        form = tokens.take().text if tokens.next.text in ("include", "exclude") else None
        take_colon(tokens, "start")
        # A lone integer is a position, unless it is the probability of the only state.
        is_alone = tokens.after.kind != "number" and tokens.after.text not in ("+", "-")
        is_position = tokens.next.text.isdigit() and is_alone
        if form or tokens.next.is_name or (is_position and len(states) > 1):
            weights = 1.0 * (_listed(tokens, states) != (form == "exclude"))
            if not weights.any():
                tokens.fail("the start excludes every state", place)
        elif not tokens.skip("uniform") and not (is_position and tokens.skip("0")):
            weights = read_probabilities(tokens, len(states), "start")
            if not sums_to_one(weights.sum()):
                tokens.fail(f"the start probabilities sum to {weights.sum():.7g}, not 1", place)
    return weights / weights.sum()


def read_probabilities(tokens: Tokens, count: int, where: str) -> np.ndarray:
    return np.array(
        [read_probability(tokens, f"{where} ({count:,} in a row)") for _ in range(count)]
    )


def read_probability(tokens: Tokens, where: str) -> float:
    place, value = tokens.next.place, tokens.number(f"a probability for {where}")
    if not 0 <= value <= 1:
        tokens.fail(f"a probability must be from 0 to 1, not {value:.10g}", place)
    return abs(value)  # Files write -0.0 too.


def take_colon(tokens: Tokens, after: str) -> None:
    if not tokens.skip(":"):
        tokens.expected(f"a colon after {after}")


def at_listed_name(tokens: Tokens) -> bool:
    return tokens.next.is_name and tokens.after.text != ":"


def refuse_statement(tokens: Tokens) -> NoReturn:
    token = tokens.next
    if tokens.at_number():
        tokens.fail(f"the statement before {token} has too many numbers")
    if token.text in (*HEADER, "start"):
        tokens.fail(
            f"{token} is out of place: the header comes first, then one start, then the rest"
        )
    spellings = {keyword.casefold(): keyword for keyword in (*HEADER, "start", "T", "O", "OO", "R")}
    if close := difflib.get_close_matches(token.text.casefold(), spellings, n=1, cutoff=0.75):
        tokens.fail(f"{token} is not a keyword. Did you mean {spellings[close[0]]!r}?")
    tokens.expected("a statement, such as `states:` or `T:`")


def _listed(tokens: Tokens, states: Elements) -> np.ndarray:
    listed = np.zeros(len(states), bool)
    listed[states.take()] = True
    while tokens.next.kind == "number" or at_listed_name(tokens):
        listed[states.take()] = True
    return listed
