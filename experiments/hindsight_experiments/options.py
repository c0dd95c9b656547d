"""The commands and their flags. Nothing here imports JAX, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

Json = Annotated[
    bool, tyro.conf.arg(help="Print one JSON object. Progress still goes to standard error.")
]
Out = Annotated[
    Path | None,
    tyro.conf.arg(metavar="DIR", help="Where to write. By default, a folder under results/."),
]
Layouts = Annotated[
    Path | None,
    tyro.conf.arg(
        metavar="FILE", help="A text file of worlds for FourGridworld, in place of ours."
    ),
]
Schedule = Annotated[
    Literal["cpu", "accelerator"] | None,
    tyro.conf.arg(help="How runs share the device. By default, whichever suits it."),
]


@dataclass(frozen=True)
class Envs:
    """List the built-in environments."""

    json: Json = False


@dataclass(frozen=True)
class Sweep:
    """Train every combination of policy, baseline, step size and seed, as one compiled program."""

    model: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="MODEL")]
    """A name from `hindsight envs`, a gymnax id or module:factory."""
    agent: str = "reinforce"
    """reinforce, or module:factory."""
    policy: tuple[str, ...] = ("belief",)
    """reactive, belief, or module:factory."""
    baseline: tuple[str, ...] = ("posterior",)
    """none, observation, prior, state, observation-state, posterior, two-timescale, or
    module:factory."""
    seeds: int = 32
    """How many seeds, counted from 0."""
    episodes: int | None = None
    """Episodes per run: 5000, unless --steps is given."""
    steps: int | None = None
    """Environment steps per run, in place of --episodes."""
    optimizer: str = "adam"
    """The policy's optimiser: a name in optax, or module:function of the step size."""
    step_size: tuple[float, ...] = (0.03,)
    """The policy's step sizes."""
    baseline_step_size: tuple[float, ...] = (0.02,)
    """The baseline's step sizes."""
    horizon: int | None = None
    """The most steps in an episode. By default, the environment's own limit."""
    discount: float | None = None
    """By default, the environment's own."""
    hindsight_model: str | None = None
    """The model that hindsight infers in, if not MODEL itself."""
    layouts: Layouts = None
    bins: int = 100
    """Points per learning curve."""
    schedule: Schedule = None
    out: Out = None
    json: Json = False


@dataclass(frozen=True)
class Reproduce:
    """Reproduce a result of Nota et al. (2021): data, figures, and claims checked on the data."""

    name: tyro.conf.Positional[Literal["gridworld", "tables", "convergence"]]
    """Figure 4; Tables 3, 4 and 5; or Theorems 6 and 7."""
    seeds: int | None = None
    """How many seeds, in place of the experiment's own number. The tables use none."""
    quick: bool = False
    """Fewer seeds and episodes: a preview, not the result."""
    layouts: Layouts = None
    schedule: Schedule = None
    out: Out = None
    json: Json = False
