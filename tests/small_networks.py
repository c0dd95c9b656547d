"""Networks that are quick to run."""

import hindsight_jax as hj
from hindsight_jax.layers import GRU, MLP, Embedding


def small(env, **changes):
    parts = {
        "observation": Embedding(env.num_observations, 3, env.start_token),
        "action": Embedding(env.num_actions, 2),
        "state": Embedding(env.num_states, 3),
        "cell": GRU(5),
        "actor": MLP((7, 6)),
        "critic": MLP((8,)),
    }
    return hj.Networks(**parts | changes)
