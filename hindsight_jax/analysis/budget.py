"""The bound on exact work, which is counted before it is done."""


class OverBudgetError(Exception):
    pass


class Budget:
    """Counts terms. One is a way for a step to go from a merged history and a hidden value.

    Other work is counted by what it costs beside that, so the count follows time and memory.
    """

    def __init__(self, terms: int) -> None:
        self.left = float(terms)

    def spend(self, terms: float = 0, stored: float = 0, flops: float = 0) -> None:
        """`stored` counts the floats of dense arrays, and `flops` the steps of matrix products."""
        self.left -= terms + stored / 8 + flops / 500
        if self.left < 0:
            raise OverBudgetError
