"""Table 2, Theorems 1 to 5 and Corollary 1 of Nota et al., on their examples and random models.

Variances come from `analyze`, which merges histories. Table 2's formulas come from a listing of
every episode, which does not, so that each checks the other.
"""

import csv
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from hindsight_envs import Fork, ForkPreordained, GoodBad, Traffic, TrafficMDP
from hindsight_experiments.counter_examples import EXAMPLES, ROUNDING
from hindsight_experiments.figures import COLOURS, figure_saved_as
from hindsight_experiments.folders import Folder
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Claim, Report, Table, above, below, untrained_facts
from hindsight_jax import Analysis, FiniteEnv, analyze, find_difference, from_arrays, preordain
from hindsight_jax.errors import check_count
from hindsight_jax.listing import Listing, list_episodes

CHAIN = ("none", "observation", "prior", "observation-state", "posterior")  # the rows of Table 2
HORIZON = 3
MAX_SEEDS = 1000


class Case(NamedTuple):
    env: FiniteEnv
    other: FiniteEnv  # the same histories, with more of the chance as hidden state
    is_mdp: bool = False
    theta: Any = None  # of a reactive policy; uniform if None


class Checked(NamedTuple):
    case: Case
    own: Analysis
    in_other: Analysis
    is_equivalent: bool
    formulas: np.ndarray  # [t, 2, row] the two columns of Table 2; the first row's reduction is 0

    @property
    def variances(self) -> np.ndarray:
        """[t, row]"""
        return np.transpose([_variance(self.own, name) for name in CHAIN])


def run(options: Reproduce) -> Report:
    seeds = (2 if options.quick else 10) if options.seeds is None else options.seeds
    check_count("seeds", seeds, MAX_SEEDS)
    with Folder.of(
        options, "theorems-quick" if options.quick else "theorems", seeds=seeds
    ) as folder:
        return folder.close(_report(folder.path, seeds))


def _report(folder: Path, seeds: int) -> Report:
    began = time.perf_counter()
    checked = [check(case) for case in cases(seeds)]
    found = {name: example() for name, example in EXAMPLES.items()}
    rows = [row for each in checked for row in _variance_rows(each)]
    with open(folder / "variances.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    _draw(folder / "theorems", checked)

    examples = {name: {k: float(v) for k, v in each.items()} for name, (each, _) in found.items()}
    facts = untrained_facts(time.perf_counter() - began) | {"variances": rows, "examples": examples}
    cells = [
        [name, k, f"{round(v, 12):.6g}"] for name, each in examples.items() for k, v in each.items()
    ]
    report = Report(facts, [Table("Counter-examples", ["model", "quantity", "value"], cells)])
    report.add_claims(claims(checked) + [claim for _, each in found.values() for claim in each])
    report.notes.append(
        f"The theorems were checked on {len(checked)} models, {2 * seeds} of them random."
    )
    return report


def cases(seeds: int) -> list[Case]:
    examples = [
        Case(TrafficMDP(), Traffic(), is_mdp=True),
        Case(Traffic(), TrafficMDP()),
        Case(Fork(), ForkPreordained()),
        Case(ForkPreordained(), Fork()),
        Case(GoodBad(), preordain(GoodBad(), 2), theta=np.eye(2)),
    ]
    return examples + [
        random_case(seed, is_mdp) for seed in range(seeds) for is_mdp in (False, True)
    ]


def random_case(seed: int, is_mdp: bool) -> Case:
    """Probabilities are in quarters and rewards take few values, so that hindsight stays unsure."""
    rng, states, actions = np.random.default_rng([seed, is_mdp]), 3, 2

    def distributions(width: int, *shape: int) -> np.ndarray:
        return rng.multinomial(4, np.full(width, 1 / width), shape) / 4

    shown = np.tile(np.eye(states), (actions, 1, 1))
    env = from_arrays(
        start=np.eye(states)[0] if is_mdp else distributions(states),
        transitions=distributions(states, actions, states),
        observations=shown if is_mdp else distributions(2, actions, states),
        rewards=rng.choice([-1, 0, 2], (actions, states, states)),
        discount=0.9,
        name=f"random {'MDP' if is_mdp else 'POMDP'} {seed}",
    )
    theta = rng.normal(size=(env.num_observations, actions))
    return Case(env, preordain(env, 2 if is_mdp else 1), is_mdp, theta)


def check(case: Case) -> Checked:
    horizon = min(HORIZON, case.env.default_params.max_steps_in_episode)
    own, in_other = (analyze(env, "reactive", case.theta, horizon=horizon) for env in case[:2])
    probs = None if case.theta is None else softmax(case.theta, axis=1)
    formulas = table_2(list_episodes(case.env, horizon, probs))
    return Checked(case, own, in_other, find_difference(*case[:2], horizon) is None, formulas)


def table_2(listing: Listing) -> np.ndarray:
    """[t, 2, row] variances and reductions, by the paper's formulas. No episode may end early."""

    def variance(values: np.ndarray, *given: Any) -> float:
        """E[Var(values | given)]"""
        return listing.prob @ (values - listing.conditional_mean(values, 0 * values, *given)) ** 2

    steps, whole, formulas = listing.steps, listing.whole_history(), []
    by_time = zip(listing.prior_values().T, listing.state_values().T, strict=True)
    for t, (prior, state) in enumerate(by_time):
        returns, obs, history = steps.return_[:, t], steps.obs[:, t], listing.history(t)
        variances = [
            variance(returns),
            variance(returns, obs),
            variance(returns, *history),
            variance(returns, obs, steps.hidden[:, t]),
            variance(listing.conditional_mean(returns - state, *whole)),
        ]
        reductions = [
            0,
            variance(listing.conditional_mean(returns, obs)),
            variance(prior, obs),
            variance(state, *history),
            variance(state, *whole),
        ]
        formulas.append([variances, reductions])
    return np.array(formulas)


def claims(checked: list[Checked]) -> list[Claim]:
    variances = np.concatenate([each.variances for each in checked])
    formulas = np.concatenate([each.formulas for each in checked])
    falls = -np.diff(variances)
    variance_gaps, reduction_gaps = abs(variances - formulas[:, 0]), abs(falls - formulas[:, 1, 1:])
    biases = [each.own.monte_carlo["posterior"].gradient_bias.value for each in checked]
    of_state, of_posterior = (
        np.concatenate([each.own.monte_carlo[b].step_gradient_variance.value for each in checked])
        for b in ("observation-state", "posterior")
    )
    step_rises = of_posterior - of_state
    off_model_biases = [
        np.linalg.norm(each.in_other.gradient.value - each.own.gradient.value)
        + each.in_other.monte_carlo["posterior"].gradient_bias.value
        for each in checked
    ]

    def rises_from(baseline: str) -> np.ndarray:
        mdps = (each for each in checked if each.case.is_mdp)
        return np.concatenate(
            [_variance(m.in_other, "posterior") - _variance(m.own, baseline) for m in mdps]
        )

    from_prior, from_posterior = rises_from("prior"), rises_from("posterior")
    largest = {
        "Table 2: the largest gap between a variance and its formula": variance_gaps,
        "Table 2: the largest gap between a reduction and its formula": reduction_gaps,
        "Theorem 1: the largest rise in advantage variance down the table": -falls,
        "Theorem 2: the largest bias of the posterior gradient": biases,
        "Theorem 3: the largest rise in a step's gradient variance from v(S) to u(H)": step_rises,
        "Theorem 4: the largest bias with a second model's posterior": off_model_biases,
        "Theorem 5: in MDPs, the largest rise from v(H) to a second model's posterior": from_prior,
        "Corollary 1: the same, from the MDP's own posterior": from_posterior,
    }
    unequal = sum(not each.is_equivalent for each in checked)
    return [
        *(below(what, np.max(values), ROUNDING) for what, values in largest.items()),
        below("Theorem 4: the number of second models that break its conditions", unequal, 1),
        # Baselines that were all the same would pass the inequalities, but not this.
        above("Theorem 1: the least of each row's largest fall", falls.max(axis=0).min(), 1e-3),
        above("Corollary 1: the largest fall", -from_posterior.min(), 1e-3),
    ]


def _variance(analysis: Analysis, baseline: str) -> np.ndarray:
    return analysis.monte_carlo[baseline].advantage_variance.value


def _variance_rows(checked: Checked) -> list[dict[str, Any]]:
    names = (*CHAIN, "posterior in the second model")
    table = np.column_stack([checked.variances, _variance(checked.in_other, "posterior")])
    return [
        {"env": checked.case.env.name, "t": t, **dict(zip(names, row, strict=True))}
        for t, row in enumerate(table.tolist())
    ]


def _draw(stem: Path, checked: list[Checked]) -> None:
    """At t = 1, where every row can differ from the one before."""
    with figure_saved_as(stem, height=2.8) as figure:
        chain, mdps = figure.subplots(1, 2, width_ratios=[2, 1], sharey=True)
        for each in checked:
            row, colour = each.variances[1], COLOURS["posterior"]
            style: Any = {"color": colour, "alpha": 0.6, "marker": ".", "clip_on": False}
            if row[0] > ROUNDING:
                chain.plot(
                    ["none", "$v(O_t)$", "$v(H_t)$", "$v(S_t)$", "$u_t(H)$"], row / row[0], **style
                )
            if each.case.is_mdp and (none := each.variances[0, 0]) > ROUNDING:
                both = [_variance(analysis, "posterior")[0] / none for analysis in each[1:3]]
                mdps.plot(["its own", "chance as\nhidden state"], both, **style)
        chain.set(title="Theorem 1, at $t = 1$", xlabel="Baseline", ylim=(0, 1.03))
        chain.set_ylabel("Advantage variance,\nover that with no baseline")
        mdps.set(
            title="Corollary 1, in MDPs at $t = 0$",
            xlabel="Model of the posterior",
            xlim=(-0.3, 1.3),
        )
        figure.supxlabel("Each line is one model. All figures are exact.", color="0.35")
