"""`hindsight compare`."""

from hindsight_experiments.names import find_envs, listable
from hindsight_experiments.options import Compare
from hindsight_experiments.report import Report
from hindsight_jax import find_difference


def run(options: Compare) -> Report:
    # Histories do not depend on the discount, so a file need not have one.
    envs = find_envs([options.model, options.other], options.layouts, options.episodic, [1, 1])
    first, second = (listable(env, "compare") for env in envs)
    horizon = first.params_with(options.horizon, None).max_steps_in_episode
    difference = find_difference(first, second, horizon)
    facts = {"equivalent": difference is None, "horizon": horizon}
    if difference is None:
        same = f"give every history of up to {horizon} steps the same probability"
        return Report(facts, notes=[f"{first.name} and {second.name} {same}."])
    witness = {
        "history": [event._asdict() for event in difference.history],
        "probabilities": list(difference.probabilities),
    }
    return Report(facts | witness, notes=[f"The models differ. {difference}."])
