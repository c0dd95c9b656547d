"""The paper's settings and results.

They are second-hand: its Table 2 and Figure 3, as the reproduction naivoder/rl-jax-bench
transcribed them.
"""

from typing import NamedTuple

SEEDS = 20

METHODS = {  # with their policy and baseline
    "asym-hs": ("recurrent", "history-state"),
    "asym-s": ("recurrent", "state"),
    "a2c": ("recurrent", "prior"),
    "react-2": ("window-2", "prior"),
    "react-4": ("window-4", "prior"),
}


class Task(NamedTuple):
    """Tuples have an entry for each of `METHODS`."""

    steps: int
    actor_rates: tuple[float, ...]  # in thousandths, as are the critic's
    critic_rates: tuple[float, ...]
    entropy_weights: tuple[float, ...]


TASKS = {
    "HeavenHell-3": Task(10_000_000, (1,) * 5, (1, 1, 1, 0.3, 0.3), (0.1, 1, 0.1, 1, 1)),
    "HeavenHell-4": Task(10_000_000, (1,) * 5, (1, 1, 0.3, 0.3, 0.3), (0.1, 0.1, 0.3, 0.3, 0.3)),
    "Shopping-5": Task(2_000_000, (1,) * 5, (0.3, 1, 0.3, 1, 1), (3, 10, 3, 3, 3)),
    "Shopping-6": Task(2_000_000, (1,) * 5, (0.3, 1, 0.3, 1, 0.3), (3, 10, 3, 1, 10)),
    "CarFlag": Task(4_000_000, (1,) * 5, (1,) * 5, (0.03,) * 5),
    "Cleaner": Task(4_000_000, (1,) * 5, (1,) * 5, (1, 1, 1, 3, 1)),
    "MemoryFourRooms-7": Task(
        6_000_000, (0.3, 0.3, 0.3, 1, 1), (1, 1, 0.1, 1, 1), (0.1, 0.01, 0.1, 0.3, 0.3)
    ),
    "MemoryFourRooms-9": Task(
        6_000_000, (1,) * 5, (0.3, 0.3, 0.3, 1, 1), (0.3, 0.1, 0.3, 0.1, 0.1)
    ),
}


class Reading(NamedTuple):
    """A mean return, read from the paper's figure."""

    value: float
    error: float  # its standard error where that is known, and else how well it can be read


def _read(error: float, *values: float) -> tuple[Reading, ...]:
    return tuple(Reading(value, error) for value in values)


# By task and steps, for the first few of `METHODS`. None is known for MemoryFourRooms.
_RESULTS = {
    ("HeavenHell-3", 2_000_000): tuple(
        map(Reading, (0.97, 0.15, 0.04), (0.03, 0.02, 0.05), strict=True)
    ),
    ("HeavenHell-3", 10_000_000): _read(0.02, 1.0, 0.16, 0.1, 0.0, 0.0),
    ("HeavenHell-4", 3_000_000): _read(0.09, 0.28),
    ("HeavenHell-4", 10_000_000): _read(0.09, 0.79) + _read(0.02, 0.04, 0.01, -0.01, 0.01),
    ("Shopping-5", 2_000_000): tuple(
        map(Reading, (3.5, -5.4, 3.59, -17.5, 2.08), (0.1, 0.23, 0.06, 4.1, 0.24), strict=True)
    ),
    ("Shopping-6", 2_000_000): _read(3, 2, -7, 2) + _read(0.1, -100.5) + _read(3, -83),
    ("CarFlag", 4_000_000): _read(0.02, 0.45, 0.46, 0.0, -0.01, 0.0),
    ("Cleaner", 1_000_000): _read(1.5, 43, 38, 45),
    ("Cleaner", 2_000_000): _read(1.5, 64, 52, 65),
    ("Cleaner", 4_000_000): _read(1.5, 68.5, 49, 69, 43, 46),
}


def tuned(task: str, method: str) -> dict[str, float]:
    _, actor, critic, entropy = TASKS[task]
    index = list(METHODS).index(method)
    return {
        "step_size": round(actor[index] / 1000, 4),
        "baseline_step_size": round(critic[index] / 1000, 4),
        "entropy_weight": entropy[index],
    }


def result(task: str, method: str, steps: int) -> Reading | None:
    return dict(zip(METHODS, _RESULTS.get((task, steps), ()), strict=False)).get(method)
