"""The series that the flags select. Each is one kind of work, at more and more runs."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax

from hindsight_envs import FourGridworld, HeavenHell
from hindsight_experiments import gridworld
from hindsight_experiments.bench import workloads
from hindsight_experiments.bench.timing import Workload
from hindsight_experiments.bench.usual_style import usual_training
from hindsight_experiments.names import (
    AGENTS,
    built_in_envs,
    defaults_of,
    find_agent,
    find_envs,
    find_part,
)
from hindsight_experiments.options import Bench
from hindsight_jax import POLICIES, POMDP, Environment, FiniteParams, InputError

USUAL = "usual-jax"
# One of each kind: by what it reads, and by how its hindsight is found and used.
_SHARED = ["prior", "history-state", "two-timescale", "optimal"]
_TABULAR = ["observation", *_SHARED, "posterior", "posterior+latent", "posterior+amortised"]
_NEURAL = [*_SHARED, "counterfactual", "posterior-history"]
_NEURAL += ["posterior-history+latent", "posterior-history+amortised"]
_MAIN_RUNS_PER_DEVICE, _MAIN_RUNS_ON_AN_ACCELERATOR = 32, 1800
_MAIN_EPISODES, _QUICK_MAIN_EPISODES = 20_000, 500
_QUICK_RUNS_PER_DEVICE = 32


class Labels(NamedTuple):
    """With the number of runs, they tell a case from all others."""

    kind: str
    model: str
    horizon: int
    model_digest: str | None = None
    agent: str | None = None
    baseline: str | None = None
    episodes: int | None = None


class Series(NamedTuple):
    labels: Labels
    make: Callable[[int], Workload]  # from the number of runs
    runs: tuple[int, ...] | None  # None for as many as fill the devices


class _Model(NamedTuple):
    name: str
    env: Environment
    params: FiniteParams

    def labels(self, kind: str, **others: Any) -> Labels:
        """An edited file is another model."""
        layouts = getattr(self.env, "layouts", None)
        digest = layouts and hashlib.sha256(layouts.encode()).hexdigest()
        digest = getattr(self.env, "digest", digest)
        return Labels(kind, self.name, self.params.max_steps_in_episode, digest, **others)


class Selection:
    """Everything is found and checked when it is made, and nothing is timed."""

    def __init__(self, options: Bench) -> None:
        self._options, self._devices = options, jax.local_device_count()
        self.left_out: list[str] = []  # what cannot be run, and why
        names = list(dict.fromkeys(options.model))
        if not names and (options.layouts or options.episodic):
            raise InputError("--layouts and --episodic need a MODEL")
        envs = find_envs(names, options.layouts, options.episodic, [options.discount] * len(names))
        self._own = list(map(self._model, envs, names, strict=True))
        by_kind = {
            "environment": self._environments,
            "smoothing": self._smoothing,
            "training": self._training,
            "main-job": self._main_job,
        }
        kinds = options.kind or (["training"] if options.agent or options.baseline else by_kind)
        self.series = [each for kind in by_kind if kind in kinds for each in by_kind[kind]()]
        self.check_any(self.series)

    def check_any(self, found: list[Any]) -> None:
        if not found:
            raise InputError(" ".join(["there is nothing to time.", *self.left_out]))

    def _environments(self) -> Iterator[Series]:
        for model in self._models():
            make = partial(workloads.stepping, model.env, model.params)
            yield Series(model.labels("environment"), make, self._ladder())

    def _smoothing(self) -> Iterator[Series]:
        for model in self._models():
            if isinstance(model.env, POMDP) and model.env.has_likelihood:
                make = partial(workloads.smoothing, model.env, model.params)
                yield Series(model.labels("smoothing"), make, self._ladder())
            elif self._own:
                self.left_out.append(f"{model.name} has no exact hindsight to time.")

    def _training(self) -> Iterator[Series]:
        options = self._options
        for name in dict.fromkeys(options.agent or self._usual_agents()):
            build, usual = find_agent(name), defaults_of(name)
            is_tabular = usual["policy"] in POLICIES
            baselines = (
                [usual["baseline"]] if options.quick else _TABULAR if is_tabular else _NEURAL
            )
            for model in self._own or [
                self._model(FourGridworld() if is_tabular else HeavenHell(3))
            ]:
                for baseline in dict.fromkeys(options.baseline or baselines):
                    try:
                        agent = build(
                            model.env, baseline=find_part(baseline), env_params=model.params
                        )
                    except InputError as error:
                        if options.agent and options.baseline:
                            raise
                        self.left_out.append(f"{name} on {model.name}: {error}.")
                        continue
                    labels = model.labels("training", agent=name, baseline=baseline)
                    runs = self._ladder()
                    if not agent.plays_in_lanes and jax.default_backend() == "cpu":
                        runs = self._one_for_each_core()
                    yield Series(labels, partial(workloads.training, agent), runs)

    def _main_job(self) -> Iterator[Series]:
        """The same whole training, by this project and in the usual style."""
        options = self._options
        if self._own or options.horizon or options.discount is not None:
            if options.kind:
                raise InputError("the main job takes no MODEL, --horizon or --discount")
            return
        agent = gridworld.make_agent(FourGridworld(), "belief", "posterior")
        episodes = _QUICK_MAIN_EPISODES if options.quick else _MAIN_EPISODES
        on_cpus = jax.default_backend() == "cpu"
        runs = _MAIN_RUNS_PER_DEVICE * self._devices if on_cpus else _MAIN_RUNS_ON_AN_ACCELERATOR
        for name, make in (("reinforce", workloads.whole_training), (USUAL, usual_training)):
            labels = self._model(agent.env).labels(
                "main-job", agent=name, baseline="posterior", episodes=episodes
            )
            yield Series(labels, partial(make, agent, episodes=episodes), options.runs or (runs,))

    def _models(self) -> list[_Model]:
        usual = [FourGridworld()] if self._options.quick else built_in_envs()
        return self._own or list(map(self._model, usual))

    def _usual_agents(self) -> list[str]:
        if not self._options.quick:
            return list(AGENTS)
        # Compiling a neural agent takes much of a minute, so it is timed only if it is needed.
        are_tabular = all(isinstance(model.env, POMDP) for model in self._own)
        return ["reinforce" if are_tabular else "a2c"]

    def _ladder(self) -> tuple[int, ...] | None:
        if self._options.runs or not self._options.quick:
            return self._options.runs or None
        return (1, _QUICK_RUNS_PER_DEVICE * self._devices)

    def _one_for_each_core(self) -> tuple[int, ...]:
        """More would only wait their turn."""
        return self._options.runs or ((1,) if self._options.quick else (1, self._devices))

    def _model(self, env: Environment, name: str | None = None) -> _Model:
        params = env.params_with(self._options.horizon, self._options.discount)
        env.check(params)
        return _Model(name or env.name, env, params)
