"""What an analysis returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

BASELINES = (
    "none",
    "observation",
    "prior",
    "state",
    "observation-state",
    "history-state",
    "posterior",
    "posterior-history",
    "fitted",
    "optimal",
)
CONFIDENCE = 0.95

# "approximate" is sampled too, but for a baseline that was itself learned from other samples.
Method = Literal["exact", "sampled", "approximate", "unavailable"]


class Estimate(NamedTuple):
    """A number, an array or a tree of them, with the ends of its 95% interval."""

    value: Any
    low: Any
    high: Any
    method: Method

    @classmethod
    def exact(cls, value: Any) -> Estimate:
        return cls(value, value, value, "exact")

    @classmethod
    def unavailable(cls, *shape: int) -> Estimate:
        nothing = np.full(shape, np.nan)[()]
        return cls(nothing, nothing, nothing, "unavailable")

    def map(self, change: Callable[[Any], Any]) -> Estimate:
        return Estimate(change(self.value), change(self.low), change(self.high), self.method)


class Estimator(NamedTuple):
    """The measures of Σ_t γ^t δ_t ψ_t, for one advantage δ_t.

    Those of step t are over the episodes still running then, and are NaN if there are none.
    """

    advantage_variance: Estimate  # [T] Var δ_t
    step_gradient_variance: Estimate  # [T] the trace of Cov δ_t ψ_t; never sampled
    gradient_variance: Estimate  # the trace of the whole sum's covariance
    gradient_bias: Estimate  # the distance from its mean to the policy gradient

    @classmethod
    def unavailable(cls, horizon: int) -> Estimator:
        return cls(*[Estimate.unavailable(horizon)] * 2, *[Estimate.unavailable()] * 2)

    def filled_from(self, other: Estimator) -> Estimator:
        pairs = zip(self, other, strict=True)
        return Estimator(*(b if a.method == "unavailable" else a for a, b in pairs))


class Evaluation(NamedTuple):
    expected_return: Estimate  # discounted
    gradient: Estimate  # of that, shaped like the policy's parameters
    running: Estimate  # [T] the probability that an episode has a step t


@dataclass(frozen=True)
class Analysis:
    expected_return: Estimate
    gradient: Estimate
    running: Estimate
    monte_carlo: dict[str, Estimator]  # by baseline: δ_t = G_t − B_t
    td: dict[str, Estimator]  # δ_t = R_t + γ B_{t+1} − B_t
    samples: int  # episodes; 0 if nothing was sampled


def bootstraps_from(baseline: str) -> str:
    """`optimal` is no value function, so its TD targets come from one that is."""
    return "posterior-history" if baseline == "optimal" else baseline
