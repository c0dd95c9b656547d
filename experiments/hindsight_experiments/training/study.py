"""From a sweep's settings to its agents and its configuration."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hindsight_experiments.configs import Config
from hindsight_experiments.fingerprints import program_digest
from hindsight_experiments.folders import INPUTS, Folder
from hindsight_experiments.names import (
    find_agent,
    find_envs,
    find_function,
    find_optimizer,
    find_part,
    is_file,
    is_plain,
    listable,
)
from hindsight_experiments.options import Running
from hindsight_experiments.training.named import Training
from hindsight_experiments.training.settings import ALWAYS_SWEPT, COUNTS, Settings, sized_for
from hindsight_jax import Agent, InputError, TableEnv, preordain
from hindsight_jax.gymnax_envs import GymnaxEnv
from hindsight_jax.signatures import signature

LISTS = ("model", "policy", "baseline", "metric")
SINGLES = ("agent", "optimizer", "hindsight_model", "networks")
NUMBERS = ("episodes", "steps", *ALWAYS_SWEPT, "horizon", "bins", "schedule")
ONLY_IF_SET = ("grid", "episodic", "preordain", "evaluate", "time_limit", "shared_trunk", *COUNTS)


class Study:
    """Everything is found and checked when it is made, and nothing is compiled."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        sources = self._model_sources = [*settings.model.values()]
        sources += filter(None, [settings.hindsight_model])
        discount = next(iter(settings.discount), None)
        # Hindsight does not depend on the discount, so its file need not have one.
        discounts = [discount if i < len(settings.model) else 1 for i in range(len(sources))]
        self._envs = find_envs(sources, settings.layouts, settings.episodic, discounts)
        self.envs = dict(zip(settings.model, self._envs, strict=False))
        self._params = {
            label: env.params_with(settings.horizon, discount) for label, env in self.envs.items()
        }
        self.hindsight_model = self._envs[-1] if settings.hindsight_model else None
        hindsight = {label: self._hindsight(env) for label, env in self.envs.items()}
        # Found once, so that all agents share them.
        agent = find_agent(settings.agent)
        shared = {
            "optimizer": settings.optimizer and find_optimizer(settings.optimizer),
            "metrics": {name: find_function(each) for name, each in settings.metric.items()}
            or None,
            "networks": find_part(settings.networks),
            "shared_trunk": settings.shared_trunk or None,
            **{name: getattr(settings, name) for name in ("time_limit", *COUNTS)},
        }
        shared = {name: value for name, value in shared.items() if value is not None}

        @cache
        def make_agent(env: str, policy: str, baseline: str) -> Agent:
            parts = find_part(settings.policy[policy]), find_part(settings.baseline[baseline])
            options = shared | {"env_params": self._params[env], "hindsight": hindsight[env]}
            return agent(self.envs[env], *parts, **_taken_by(agent, options))

        if not settings.policy or not settings.baseline:
            raise InputError("policy and baseline each need one or more different values")
        first = make_agent(*(next(iter(getattr(settings, name))) for name in LISTS[:3]))
        self.settings = settings = sized_for(first, settings)
        self.training = Training(
            make_agent,
            {
                "env": list(settings.model),
                **{name: list(getattr(settings, name)) for name in ("policy", "baseline")},
                **{name: getattr(settings, name) for name in ALWAYS_SWEPT},
                **({"discount": settings.discount} if len(settings.discount) > 1 else {}),
                **settings.grid,
            },
            Running(memory=settings.memory, checkpoint_seconds=settings.checkpoint_seconds),
            **{name: getattr(settings, name) for name in ("seeds", "episodes", "steps", "bins")},
            schedule=settings.schedule,
        )

    def folder(self) -> Folder:
        name = "-".join(["sweep", *(Path(label).name for label in self.settings.model)])
        inputs = {place: Path(source) for place, source in self._files().items()}
        return Folder(self.config(), self.settings.out, name, self.settings.trust_code, inputs)

    def config(self) -> Config:
        """Contents count, not only names, so that an edited model is not taken for the old one."""
        settings, seeds = self.settings, np.asarray(self.training.plan.seeds).tolist()
        params, *other_params = self._params.values()
        config = {name: getattr(settings, name) for name in NUMBERS} | self._describe_parts()
        config["seeds"] = len(seeds) if seeds == list(range(len(seeds))) else seeds
        named = zip(self._model_sources, self._envs, strict=True)
        gridworlds: Any = (env for source, env in named if source == "FourGridworld")
        config["layouts"] = next((env.layouts for env in gridworlds), None)
        config["discount"] = settings.discount
        if not other_params:
            config["horizon"] = params.max_steps_in_episode
            if len(settings.discount) < 2:
                config["discount"] = float(np.asarray(params.discount))
        optional = {name: getattr(settings, name) for name in ONLY_IF_SET} | {
            "float64": jax.config.read("jax_enable_x64"),
            "model_digests": [env.digest for env in self._envs if isinstance(env, TableEnv)],
        }
        if self._has_own_code():
            optional["programs"] = list(map(program_digest, self.training.plan.agents))
        return config | {name: value for name, value in optional.items() if value}

    def _hindsight(self, env: Any) -> Any:
        model, steps = self.hindsight_model, self.settings.preordain
        if steps is None:
            return model
        if any(name.startswith("env_") for name in self.settings.grid):
            raise InputError("--preordain fixes the model, so its parameters cannot be swept")
        return preordain(listable(model or env, "--preordain"), steps)

    def _sources(self) -> dict[tuple[str, str], Any]:
        """Every part, by its setting and its label."""
        return {
            (name, label): source
            for name in LISTS
            for label, source in getattr(self.settings, name).items()
        } | {(name, ""): source for name in SINGLES if (source := getattr(self.settings, name))}

    def _files(self) -> dict[str, Any]:
        return {
            f"{INPUTS}/{place}/{Path(source).name}": source
            for place, source in enumerate(self._model_sources)
            if is_file(source)
        }

    def _describe_parts(self) -> Config:
        """A list of names, or a dict where the labels are not the names. An object is None."""
        places = {source: place for place, source in self._files().items()}
        described: Config = {name: {} for name in (*LISTS, *SINGLES)}
        objects = {}
        for (name, label), source in self._sources().items():
            if isinstance(source, str | Path):
                described[name][label] = places.get(source, source)
            else:
                described[name][label] = None
                objects[f"{name} {label}".strip()] = re.sub(r" at 0x\w+", "", repr(source))[:1000]
        for name in LISTS:
            if list(described[name]) == list(described[name].values()):
                described[name] = list(described[name])
        described |= {name: described[name].get("") for name in SINGLES}
        if isinstance(described["model"], list) and len(described["model"]) == 1:
            (described["model"],) = described["model"]
        for name in ("metric", "networks"):
            if not described[name]:
                del described[name]
        return described | ({"objects": objects} if objects else {})

    def _has_own_code(self) -> bool:
        """Whether a name or a digest fails to say all about some part."""
        parts = [s for (name, _), s in self._sources().items() if not name.endswith("model")]
        for source, env in zip(self._model_sources, self._envs, strict=True):
            if not isinstance(env, TableEnv):
                kind = type(env.held.given if isinstance(env, GymnaxEnv) else env)
                is_released = kind.__module__.startswith(("hindsight_envs.", "gymnax."))
                parts.append(source if is_released else env)
        return not all(is_plain(part) or _is_ours(part) for part in parts)


def _is_ours(source: Any) -> bool:
    return isinstance(source, str) and source.startswith("hindsight_experiments.")


def _taken_by(agent: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Refuses an option that is set, if the agent has no such argument."""
    arguments = signature(agent).parameters
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
        return options
    for name, value in options.items():
        if name not in arguments and value is not None:
            raise InputError(f"the agent {getattr(agent, '__name__', agent)} takes no {name}")
    return {name: value for name, value in options.items() if name in arguments}
