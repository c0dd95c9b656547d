"""Which environments, critics and kinds of hindsight go together, and why the others do not."""

from dataclasses import replace
from typing import Any

from hindsight_jax.actions import Categorical, actions_in
from hindsight_jax.baselines.choosing import find_baseline
from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError, check_name
from hindsight_jax.gymnax_envs import as_environment
from hindsight_jax.hindsight import ExactHindsight, checked_hindsight
from hindsight_jax.layers import Embedding, Joined
from hindsight_jax.learned.base import LearnedHindsight
from hindsight_jax.neural.inference import ByEpisode, Inference, Smoother
from hindsight_jax.neural.parts import Memory, Networks
from hindsight_jax.pomdp import POMDP

_HIDDEN_FEATURES = 16


def neural_parts(
    env: Any,
    env_params: Any,
    policy: str,
    baseline: Any,
    hindsight: Any,
    networks: Networks | None,
    time_limit: str,
    usual_networks: Networks | None = None,
) -> dict[str, Any]:
    """The fields that all neural agents have, checked."""
    env, env_params = as_environment(env, env_params)
    env.check(env_params)
    check_name("time_limit", str(time_limit), ("auto", "bootstrap", "terminal"))
    memory, actions = Memory.named(policy), actions_in(env.action_space(env_params))
    critic, hindsight = find_baseline(baseline, hindsight, is_neural=True)
    if critic.reads_future and not isinstance(actions, Categorical):
        raise InputError(
            f"counterfactual classifies actions, and those of {env.name} are continuous. Use "
            "history-state, or fitted+latent"
        )
    inference: Any = None
    if critic.uses_hindsight:
        inference = _inference(env, env_params, hindsight, time_limit)
    model = inference and inference.model
    needs_state = critic.reads_state or model == env
    networks = Networks.checked(networks).completed(env, env_params, needs_state, usual_networks)
    if model not in (None, env):
        # The hidden values are another model's, and make no state of the simulator.
        encoders = Embedding(model.num_hidden, _HIDDEN_FEATURES), networks.observation
        networks = replace(networks, state=Joined(("hidden", "obs"), encoders))
    return {
        "env": env,
        "env_params": env_params,
        "policy": memory,
        "baseline": critic,
        "networks": networks,
        "actions": actions,
        "time_limit": time_limit,
        "inference": inference,
    }


def _inference(env: Environment, params: FiniteParams, hindsight: Any, limit: str) -> Inference:
    if isinstance(hindsight, LearnedHindsight):
        return hindsight.for_task(env, params)
    if not isinstance(env, POMDP):
        raise InputError(
            f"exact hindsight needs a model with a finite hidden part, unlike {env.name}. Use the "
            "baseline history-state, or learn the hindsight: add +latent to the baseline's name"
            + ", or +amortised"
            * (env.num_labels is not None)
        )
    hindsight = checked_hindsight(env, hindsight) or ExactHindsight(env, params)
    if isinstance(hindsight, ExactHindsight):
        return Smoother(hindsight.model, hindsight.model_params)
    may_bootstrap = limit == "bootstrap" or (limit == "auto" and not env.horizon_ends_task)
    return ByEpisode(hindsight, params.max_steps_in_episode, may_bootstrap)
