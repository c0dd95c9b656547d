"""The rest of an episode, as hindsight sees it, and the baselines that are fitted to it.

A future bears on q_t only through β(z) = Pr(the future | Z_t = z): q_t ∝ α β, for the belief α.
So futures whose β are proportional are merged, by adding their β.
"""

from typing import NamedTuple

import numpy as np

from hindsight_jax.analysis.actors import take
from hindsight_jax.analysis.budget import Budget
from hindsight_jax.analysis.graph import NEGLIGIBLE, Layer
from hindsight_jax.ragged import (
    bounds_by,
    group_by_direction,
    places_by,
    ratio,
    spread,
    sum_by,
    total_length,
)

# A fit ignores directions in which the posterior's variance is this small a part of the belief's.
_EXACT_CUTOFF = 1e-10
# Sampled futures say little about a direction unless many of them vary in it.
_SAMPLED_CUTOFF = 1e-2


class Futures(NamedTuple):
    """The futures from one layer of a graph that is merged by memory, sorted by actor."""

    actor: np.ndarray  # [F]
    likelihoods: np.ndarray  # [F, W] β
    weights: np.ndarray  # [F, 2] the means of 1, and of ‖ψ_t‖² with ψ in the logits
    returns: np.ndarray  # [F, 2] the means of G_t times each of those


class Fit(NamedTuple):
    """For N histories."""

    posterior_products: np.ndarray  # [N, W, W] E[q qᵀ | H_t]
    fitted: np.ndarray  # [N, W] b
    optimal: np.ndarray


def futures_by_layer(
    layers: list[Layer], discount: float, budget: Budget, most: int | None = None
) -> list[Futures]:
    """All of them, or a weighted sample of about `most` for each actor."""
    rng = np.random.default_rng(0)
    backwards = [Futures(np.zeros(0, int), np.ones((0, 1)), np.ones((0, 2)), np.ones((0, 2)))]
    for layer in reversed(layers):
        futures = _extend(layer, backwards[-1], discount, budget)
        if most is None:
            futures = _merge(futures)
        backwards.append(futures if most is None else _thin(layer, futures, most, rng))
    return backwards[:0:-1]


def fit(
    futures: Futures, actor_of: np.ndarray, beliefs: np.ndarray, values: np.ndarray, is_exact: bool
) -> Fit:
    """Minimise E[(G_t − q·b)²] for each history, and then E[‖ψ_t‖² (G_t − q·b)²].

    Each solves for a change to the baseline before, which so stands where nothing decides it.
    """
    count, width = beliefs.shape
    beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)
    products, targets = np.zeros((count, 2, width, width)), np.zeros((count, 2, width))
    bounds = bounds_by(futures.actor, actor_of.max() + 1)
    for nodes in places_by(actor_of):
        actor = actor_of[nodes[0]]
        _, beta, weights, returns = take(futures, slice(bounds[actor], bounds[actor + 1]))
        scale = beta.sum(axis=1)
        beta = beta / scale[:, None]
        odds = beliefs[nodes] @ beta.T
        # A future that the belief rules out gets huge odds, but only in terms that √α then zeroes.
        np.divide(scale, np.maximum(odds, NEGLIGIBLE, out=odds), out=odds)
        pairs = weights[:, :, None, None] * beta[:, None, :, None] * beta[:, None, None, :]
        products[nodes] = np.tensordot(odds, pairs, 1)
        targets[nodes] = (scale * returns.T) @ beta
    # Scaled by √α on both sides, the products have eigenvalues from 0 to 1.
    root = np.sqrt(beliefs)
    products = products * root[:, None, :, None] * root[:, None, None, :]
    cutoff = _EXACT_CUTOFF if is_exact else _SAMPLED_CUTOFF
    solutions = [values]
    for scaled, target in zip(products.swapaxes(0, 1), targets.swapaxes(0, 1), strict=True):
        residual = root * target - np.einsum("nij,nj->ni", scaled, root * solutions[-1])
        inverse = np.linalg.pinv(scaled, rtol=cutoff, hermitian=True)
        solutions.append(solutions[-1] + ratio(np.einsum("nij,nj->ni", inverse, residual), root))
    return Fit(products[:, 0] * root[:, :, None] * root[:, None, :], *solutions[1:])


def spend_on_fit(budget: Budget, histories: float, futures_each: float, width: int) -> None:
    pairs, squares = histories * futures_each, histories * width**2
    budget.spend(stored=pairs / 16 + 2 * squares, flops=squares * (futures_each / 4 + 20 * width))


def futures_by_actor(futures: Futures, layer: Layer) -> np.ndarray:
    return np.bincount(futures.actor, minlength=len(layer.actors.obs))


def _extend(layer: Layer, later: Futures, discount: float, budget: Budget) -> Futures:
    """Put each move before each future that can follow it."""
    moves, links, width = layer.moves, layer.links, layer.mass.shape[1]
    # The end is one more actor, the last, and has a single future.
    ending = Futures(
        actor=moves.child.max(keepdims=True) + 1,
        likelihoods=np.ones((1, later.likelihoods.shape[1])),
        weights=np.ones((1, 2)),
        returns=np.zeros((1, 2)),
    )
    later = Futures(*map(np.concatenate, zip(later, ending, strict=True)))
    bounds = bounds_by(later.actor, 0)
    child = moves.child % (len(bounds) - 1)
    terms, count = total_length(bounds, child[links.move]), total_length(bounds, child)
    budget.spend(terms / 4 + count, stored=count * width * (1 + width / 16))

    move, after = spread(bounds, child)
    link, pair = spread(bounds_by(move, len(child)), links.move)
    target = links.target[link] % later.likelihoods.shape[1]
    terms = links.prob[link] * later.likelihoods[after[pair], target]
    likelihoods = sum_by(pair * width + links.source[link] % width, terms, count, width)
    probs = layer.actors.action_probs[moves.node]
    squared_norms = np.sum((np.eye(probs.shape[1])[moves.action] - probs) ** 2, axis=1)
    weights = np.column_stack([np.ones(len(child)), squared_norms])[move]
    rewards = np.zeros(len(child))
    rewards[links.move] = links.reward
    returns = weights * (rewards[move] + discount * later.returns[after, 0])[:, None]
    futures = Futures(moves.node[move], likelihoods, weights, returns)
    return take(futures, likelihoods.sum(axis=1) > NEGLIGIBLE)


def _merge(futures: Futures) -> Futures:
    number, first = group_by_direction(futures.actor, futures.likelihoods)
    scale = futures.likelihoods.sum(axis=1)
    totals = np.bincount(number, scale)

    def mean(columns: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(number, scale * each) / totals for each in columns.T])

    likelihoods = futures.likelihoods[first] * (totals / scale[first])[:, None]
    return Futures(futures.actor[first], likelihoods, mean(futures.weights), mean(futures.returns))


def _thin(layer: Layer, futures: Futures, most: int, rng: np.random.Generator) -> Futures:
    """Keep futures by their probability, and weigh them so that no mean changes on average."""
    beliefs = layer.mass / layer.mass.sum(axis=1, keepdims=True)
    chances = np.minimum(most * np.sum(beliefs[futures.actor] * futures.likelihoods, axis=1), 1)
    kept = rng.random(len(chances)) < chances
    futures = take(futures, kept)
    return futures._replace(likelihoods=futures.likelihoods / chances[kept, None])
