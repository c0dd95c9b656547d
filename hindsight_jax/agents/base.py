"""What `sweep` needs of an agent, and the arguments that all agents check alike."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError, check_range, is_traced
from hindsight_jax.learned.base import LatentSizes
from hindsight_jax.logs import BUILT_IN, Bins, Metrics
from hindsight_jax.neural.spans import PACES, Pace
from hindsight_jax.signatures import signature
from hindsight_jax.trajectory import Trajectory

Optimizer = Callable[[Any], optax.GradientTransformation]
Metric = Callable[..., ArrayLike]  # of a `Trajectory` and `Params`, and of `agent` if it asks


class Params(NamedTuple):
    policy: Any
    baseline: Any
    hindsight: Any = None  # unless it is learned


class Credit(NamedTuple):
    """One episode's part in the policy gradient. Arrays are by time, and padded after its end."""

    weigh_scores: Callable[[jax.Array], Any]  # from weights w to Σ_t γ^t w_t ψ_t
    running: jax.Array
    states: Any  # the environment's
    advantages: jax.Array  # as the agent estimates them, in the units of the rewards
    returns: jax.Array  # G_t
    posteriors: Any  # q_t, or None without hindsight


class Episode(NamedTuple):
    """Stacked by time, and padded past `length`."""

    states: Any  # the environment's, up to the one in which it ended
    actions: jax.Array
    rewards: jax.Array
    length: jax.Array

    def trimmed(self) -> tuple[Any, Any, Any]:
        """The states, actions and rewards, as NumPy arrays without padding."""
        states, actions, rewards, length = jax.device_get(self)
        states = jax.tree.map(lambda leaf: leaf[: length + 1], states)
        return states, actions[:length], rewards[:length]


class Agent(struct.PyTreeNode):
    """A pytree whose leaves are its numeric settings."""

    env: Any = struct.field(pytree_node=False)
    policy: Any = struct.field(pytree_node=False)
    baseline: Any = struct.field(pytree_node=False)
    optimizer: Optimizer = struct.field(pytree_node=False)
    metrics: tuple[tuple[str, Metric], ...] = struct.field(pytree_node=False)
    env_params: FiniteParams
    step_size: jax.Array
    baseline_step_size: jax.Array

    SWEEPABLE: ClassVar[tuple[str, ...]] = ("step_size", "baseline_step_size")

    def init(self, key: jax.Array) -> Any:
        """A state with the field `params`."""
        raise NotImplementedError

    def step(self, state: Any, pace: Pace = PACES["cpu"]) -> tuple[Any, Metrics]:
        """Play, and learn from it."""
        raise NotImplementedError

    def for_run_of(self, bins: Bins) -> Agent:
        """With any defaults that depend on how long it will train."""
        return self

    def episode(self, policy_params: Any, key: jax.Array) -> Episode:
        """Play without learning."""
        raise NotImplementedError

    def credit(self, params: Params, key: jax.Array) -> Credit:
        """Play a whole episode, and estimate from it without learning."""
        raise NotImplementedError

    def held(self, state: Any) -> Any:
        """Arrays as large as those that one `step` holds, if it takes all its steps at once."""
        raise NotImplementedError

    def unfinished_steps(self, state: Any) -> ArrayLike:
        """Those that were played, but are in no episode's metrics yet."""
        return 0

    @property
    def plays_in_lanes(self) -> bool:
        """Whether a run is so little work that many must play side by side to fill a core."""
        return False

    @property
    def hindsight_model(self) -> Any:
        """The model that hindsight infers in, or None if the baseline uses none."""
        return None

    @property
    def learns_hindsight(self) -> bool:
        """If so, its gradient is biased for as long as that is imperfect."""
        return isinstance(self.hindsight_model, LatentSizes)

    @property
    def discount(self) -> jax.Array:
        return jnp.asarray(self.env_params.discount, float)

    @property
    def horizon(self) -> int:
        return self.env_params.max_steps_in_episode

    @property
    def own_metrics(self) -> list[str]:
        return [name for name, _ in self.metrics]

    def measure(self, trajectory: Trajectory, params: Params) -> dict[str, jax.Array] | None:
        own = {}
        for name, metric in self.metrics:
            asked = {"agent": self} if "agent" in signature(metric).parameters else {}
            own[name] = value = jnp.asarray(metric(trajectory, params, **asked), float)
            if value.ndim:
                raise InputError(f"the metric {name} must be one number, not {value.shape} of them")
        return own or None


# Those that are shares of something. The other settings of an agent only cannot be negative.
_FRACTIONS = ("discount", "td_lambda", "entropy_floor", "step_size_floor")


def check_setting(name: str, values: Any) -> None:
    check_range(name, values, **({"most": 1} if name in _FRACTIONS else {}))
    if name == "max_gradient_norm" and not is_traced(values) and 0 in np.ravel(values):
        raise InputError("a max_gradient_norm of 0 would stop learning. For no clipping, give 1e30")


def checked_settings(**given: Any) -> dict[str, Any]:
    settings = {}
    for name, value in given.items():
        check_setting(name, value)
        settings[name] = jnp.asarray(value, float)
        if settings[name].ndim:
            raise InputError(f"an agent has one {name}. To try several, pass {name}=[...] to sweep")
    return settings


def checked_optimizer(optimizer: Optimizer) -> Optimizer:
    if isinstance(optimizer, optax.GradientTransformation):
        raise InputError(
            "optimizer must be a function of the step size, so that step sizes can be swept: "
            "write optimizer=optax.adam, step_size=0.01 for optax.adam(0.01)"
        )
    return optimizer


def checked_metrics(metrics: Mapping[str, Metric] | None) -> tuple[tuple[str, Metric], ...]:
    metrics = {} if metrics is None else metrics
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise InputError("metrics must be a dict from names to functions")
    for name in metrics:
        if not str(name).isidentifier() or name in BUILT_IN:
            raise InputError(f"a metric's name must be a new Python identifier, unlike {name!r}")
    return tuple(metrics.items())
