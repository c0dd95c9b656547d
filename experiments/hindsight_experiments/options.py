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
Model = Annotated[
    tyro.conf.Positional[str],
    tyro.conf.arg(
        metavar="MODEL",
        help="A name from `hindsight envs`, a .POMDP file, a gymnax id or module:name.",
    ),
]
Horizon = Annotated[
    int | None,
    tyro.conf.arg(
        help="The most steps in an episode. By default the model's own, or 100 for a file."
    ),
]
Discount = Annotated[
    float | None, tyro.conf.arg(help="In place of the model's own, which a file may lack.")
]
Episodic = Annotated[bool, tyro.conf.arg(help="In a .POMDP file, let `reset` end the episode.")]
Preordain = Annotated[
    int | None,
    tyro.conf.arg(
        metavar="STEPS",
        help="Let hindsight treat the chance events of this many steps ahead as hidden state.",
    ),
]
Schedule = Annotated[
    Literal["cpu", "accelerator"] | None,
    tyro.conf.arg(help="How runs share the device. By default, whichever suits it."),
]
TrustCode = Annotated[
    bool,
    tyro.conf.arg(help="Use stored runs, though the code behind them has changed since."),
]
Stored = Annotated[
    tyro.conf.Positional[Path], tyro.conf.arg(metavar="DIR", help="The folder of a sweep.")
]


@dataclass(frozen=True, kw_only=True)
class Running:
    """How training is carried out. None of it is part of a sweep's identity."""

    memory: Annotated[float | None, tyro.conf.arg(metavar="GIB")] = None
    """What training may take of each device. Runs that need more go in batches."""
    checkpoint_seconds: float | None = None
    """The time between checkpoints. By default 15 s, or longer if they are slow to write."""
    distributed: bool = False
    """Share the runs among the processes of a SLURM, MPI or TPU job, through jax.distributed."""
    trust_code: TrustCode = False


@dataclass(frozen=True)
class Envs:
    """List the built-in environments."""

    json: Json = False


@dataclass(frozen=True)
class Info:
    """A model's sizes, and the exact discounted return of the uniform policy."""

    model: Model
    horizon: Horizon = None
    discount: Discount = None
    episodic: Episodic = False
    layouts: Layouts = None
    json: Json = False


@dataclass(frozen=True)
class Analyze:
    """The variance and bias that each baseline would have on a model, at its true values.

    Given the folder of a sweep, it also measures those of one run's own baseline, as trained.
    """

    model: Model
    policy: str = "reactive"
    """reactive, belief, or module:name, at its first parameters. The first two are uniform."""
    horizon: Horizon = None
    discount: Discount = None
    episodic: Episodic = False
    preordain: Preordain = None
    layouts: Layouts = None
    budget: int = 10_000_000
    """How many terms each stage of the exact computation may take. The rest is sampled."""
    samples: int | None = None
    """How many episodes to sample. By default 10000, or fewer if they are costly."""
    seed: int = 0
    """For the samples."""
    run: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """If MODEL is the folder of a sweep: which trained policy, as in baseline=prior seed=3."""
    trust_code: TrustCode = False
    out: Out = None
    json: Json = False


@dataclass(frozen=True)
class Compare:
    """Check that two models give every history the same probability (Theorem 4)."""

    model: Model
    other: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="OTHER")]
    """A second model, such as one for hindsight to infer in."""
    horizon: Horizon = None
    episodic: Episodic = False
    layouts: Layouts = None
    json: Json = False


@dataclass(frozen=True)
class Write:
    """Write a model as a .POMDP file, for solvers such as pomdp-solve and SARSOP."""

    model: Model
    file: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="FILE")]
    """It must not exist yet."""
    discount: Discount = None
    episodic: Episodic = False
    layouts: Layouts = None
    json: Json = False


@dataclass(frozen=True)
class Sweep(Running):
    """Train every combination of model, policy, baseline, setting and seed. It can be resumed."""

    model: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="MODEL ...")]
    """Names from `hindsight envs`, .POMDP files, gymnax ids or module:name. Or one .toml file of
    settings, which flags override."""
    agent: str = "reinforce"
    """reinforce (tabular), a2c or ppo (neural), or module:function."""
    policy: tuple[str, ...] | None = None
    """For reinforce: belief (the default), reactive, or module:name. For a2c and ppo: recurrent
    (the default) or window-K."""
    baseline: tuple[str, ...] | None = None
    """For all agents: prior (ppo's default), state, history-state (a2c's), posterior-history,
    fitted, optimal, two-timescale, or module:name. For reinforce: posterior (its default), none,
    observation, observation-state. For a2c and ppo: counterfactual. To learn the hindsight, which
    biases it, add +latent, +latent-K or +amortised, as in fitted+latent."""
    seeds: int | None = None
    """How many seeds, counted from 0. By default 32, or 4 for a2c and ppo."""
    episodes: int | None = None
    """Episodes per run. By default 20000 for reinforce."""
    steps: int | None = None
    """Environment steps per run, in place of --episodes. By default 500000 for a2c and ppo."""
    optimizer: str | None = None
    """A name in optax, or module:function of the step size. By default Adam."""
    step_size: tuple[float, ...] | None = None
    """The policy's step sizes. By default 0.03, or 0.001 for a2c and ppo."""
    baseline_step_size: tuple[float, ...] | None = None
    """The baseline's step sizes. By default 0.02, or 0.001 for a2c and ppo."""
    entropy_weight: tuple[float, ...] = ()
    """For a2c: first entropy weights. By default, a tenth of the largest reward seen. For
    ppo, by default 0.01."""
    td_lambda: tuple[float, ...] = ()
    """From 0 for one-step TD to 1 for Monte Carlo returns. By default 0 for a2c, 0.95 for ppo."""
    episodes_per_update: int | None = None
    """For a2c. By default 2."""
    num_envs: int | None = None
    """For ppo: environments per run. By default 8."""
    rollout_steps: int | None = None
    """For ppo: steps in each environment between updates. By default 128."""
    epochs: int | None = None
    """For ppo. By default 4."""
    minibatches: int | None = None
    """For ppo: per epoch. It must divide --num-envs. By default 4."""
    shared_trunk: bool = False
    """For ppo: the critic reads the actor's encoders and memory, which nearly halves the work."""
    time_limit: Literal["auto", "bootstrap", "terminal"] | None = None
    """What follows the horizon. By default a2c and ppo bootstrap, unless the task ends there."""
    networks: str | None = None
    """For a2c and ppo: module:name of a hindsight_jax.Networks, with your own flax modules."""
    discount: tuple[float, ...] = ()
    """One or more, in place of the model's own, which a file may lack."""
    grid: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE,VALUE ...")] = ()
    """Other numbers to sweep, as in optimizer_b1=0.8,0.9 env_accuracy=0.7,0.85."""
    horizon: Horizon = None
    episodic: Episodic = False
    hindsight_model: str | None = None
    """The model that hindsight infers in, if not MODEL itself."""
    preordain: Preordain = None
    evaluate: bool = False
    """Also compute each trained policy's exact discounted return."""
    layouts: Layouts = None
    bins: int = 100
    """Points per learning curve."""
    metric: tuple[str, ...] = ()
    """Your own measures of an episode, each as module:function."""
    callback: str | None = None
    """A module:function to call after every chunk, such as one that feeds your logger."""
    schedule: Schedule = None
    out: Out = None
    json: Json = False
    typed: tyro.conf.Suppress[frozenset[str]] = frozenset()  # the flags that were given


@dataclass(frozen=True)
class Repeat(Running):
    """Train again as a folder says, with the model files that it holds."""

    folder: Stored
    seeds: int | None = None
    """How many seeds, in place of the stored number."""
    out: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Where to write: by default DIR-repeat."""
    json: Json = False


@dataclass(frozen=True)
class Resume(Running):
    """Go on with a stopped sweep from its last checkpoint, or add seeds to a finished one."""

    folder: Stored
    seeds: int | None = None
    """How many seeds in all, in place of the stored number."""
    json: Json = False


@dataclass(frozen=True)
class Export:
    """Write a sweep's results as tidy CSV: finals.csv and curves.csv."""

    folder: Stored
    out: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Where to write, if not to the sweep's folder."""
    json: Json = False


@dataclass(frozen=True)
class Plot:
    """Draw learning curves, sensitivity to settings, and paired differences between baselines."""

    folders: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR ...")]
    """The folders of sweeps. Several are drawn side by side."""
    kind: tuple[Literal["curves", "sensitivity", "differences"], ...] = ()
    """By default, each that the sweeps allow."""
    metric: tuple[str, ...] = ("returns", "advantage_mse")
    """Any curves in runs.nc, your own included."""
    statistic: Literal["mean", "iqm"] = "mean"
    """Over seeds: the mean, or the interquartile mean."""
    band: Literal["se", "bootstrap"] | None = None
    """The standard error, or a 95% bootstrap interval. By default se, but bootstrap for iqm."""
    reference: str | None = None
    """The baseline that differences are taken from. By default the first."""
    where: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE,VALUE ...")] = ()
    """Draw only these, as in policy=belief step_size=0.01,0.03."""
    format: tuple[Literal["png", "pdf", "svg"], ...] = ("png", "pdf", "svg")
    """The files to write for each figure."""
    out: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Where to write. By default, plots/ in the first folder."""
    json: Json = False


@dataclass(frozen=True)
class Animate:
    """Save an episode as a GIF: of a trained policy, or of the uniform one on a model."""

    model: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="DIR|MODEL")]
    """The folder of a sweep, or a model."""
    file: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="FILE.gif")]
    """It must not exist yet."""
    run: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Which trained policy, as in baseline=prior seed=3."""
    episode: int = 0
    """Another number gives another episode."""
    trust_code: TrustCode = False
    json: Json = False


@dataclass(frozen=True)
class Reproduce(Running):
    """Reproduce a result of either paper: data, figures, and claims checked on the data."""

    name: tyro.conf.Positional[
        Literal[
            "gridworld",
            "tables",
            "theorems",
            "convergence",
            "asymmetric",
            "fork-values",
            "hindsight-critics",
        ]
    ]
    """Of Nota et al.: Figure 4; Tables 3, 4 and 5; Table 2 and Theorems 1 to 5; Theorems 6 and 7.
    Of Baisero and Amato: Figure 3; Figure 4. Ours: all critics compared."""
    seeds: int | None = None
    """How many seeds, in place of the experiment's own number. In theorems, each gives two
    random models."""
    quick: bool = False
    """Fewer seeds and episodes: a preview, not the result."""
    env: tuple[str, ...] = ()
    """For asymmetric, fork-values and hindsight-critics: only these tasks."""
    agent: tuple[str, ...] = ()
    """For hindsight-critics: only reinforce, or only a2c."""
    method: tuple[str, ...] = ()
    """Only these: of asym-hs, asym-s, a2c, react-2 and react-4, or for hindsight-critics, of the
    baselines."""
    steps: int | None = None
    """For those three: environment steps per run, in place of the experiment's own."""
    layouts: Layouts = None
    schedule: Schedule = None
    out: Out = None
    json: Json = False


@dataclass(frozen=True)
class Bench:
    """Measure speed, compile time and memory, from one run to as many as fill the devices."""

    model: Annotated[
        tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="[MODEL ...]")
    ] = ()
    """Models to time, in place of the built-in ones."""
    quick: bool = False
    """Under a minute: one model, agent and baseline, few runs, and short turns."""
    kind: tuple[Literal["environment", "smoothing", "training", "main-job"], ...] = ()
    """Only these. The last times the gridworld beside the usual JAX style."""
    agent: tuple[str, ...] = ()
    """Only train, and only these: of reinforce, a2c and ppo, or module:function."""
    baseline: tuple[str, ...] = ()
    """Only train, and with these in place of one of each kind."""
    runs: tuple[int, ...] = ()
    """These numbers of runs, in place of growing ones."""
    seconds: float | None = None
    """About how long a timed turn lasts. By default 0.4, or 0.05 with --quick."""
    repeats: int | None = None
    """How many turns are timed. By default 5, or 3 with --quick."""
    against: Annotated[Path | None, tyro.conf.arg(metavar="DIR|FILE")] = None
    """An earlier result to compare with: its folder, or its JSON."""
    horizon: Horizon = None
    discount: Discount = None
    episodic: Episodic = False
    layouts: Layouts = None
    out: Out = None
    json: Json = False


COMMANDS = (
    Envs,
    Info,
    Analyze,
    Compare,
    Write,
    Sweep,
    Resume,
    Repeat,
    Export,
    Plot,
    Animate,
    Reproduce,
    Bench,
)
