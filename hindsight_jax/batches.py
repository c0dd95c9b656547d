"""How many runs fit in memory at a time."""

import math
from typing import Any

import jax
import numpy as np

from hindsight_jax.agents.base import Agent
from hindsight_jax.errors import InputError, check_range
from hindsight_jax.plan import Plan, first_state

GIB = 2**30
MAX_GIB = 8  # of results, or of runs that must all be held at once

_CPU_GIB = 0.125  # per core. More would gain no speed, and make checkpoints larger.
_SHARE_OF_AN_ACCELERATOR = 0.5
# A run is held as it starts, in the loop, and as it is gathered for a checkpoint.
_COPIES_OF_A_RUN = 4
# Learning from a whole episode at once holds a few arrays for each array of a step.
_COPIES_OF_A_STEP = 4


def in_batches(plan: Plan, gib_per_device: float | None) -> Plan:
    """The plan, with the largest batch that fits. The size does not depend on what is free now."""
    if gib_per_device is None:
        gib_per_device = default_gib(plan.devices[0].platform)
    check_range("memory", gib_per_device)
    per_device = max(1, int(gib_per_device * GIB / bytes_per_run(plan)))
    return evenly(plan.with_batch(per_device * len(plan.devices)))


def evenly(plan: Plan) -> Plan:
    """The plan, with the smallest batch that takes its runs in no more batches than now."""
    return plan.with_batch(plan.num_runs / math.ceil(plan.num_runs / plan.batch))


def bytes_per_run(plan: Plan) -> float:
    """What training takes for one seed and setting of every agent, erring on the high side."""
    states = [size_of(each) / plan.batch for each in plan.shapes()]
    held = [_held_bytes(agent, plan.schedule) for agent in plan.agents]
    if plan.schedule == "cpu":
        return _COPIES_OF_A_RUN * sum(states)
    # A merged run carries the tables, and computes the terms, of its whole group.
    return sum(
        len(group) * (_COPIES_OF_A_RUN * states[i] + held[i])
        for group in plan.groups
        for i in group
    )


def check_fits(what: str, shapes: Any, advice: str) -> None:
    if (gib := size_of(shapes) / GIB) > MAX_GIB:
        raise InputError(f"{what} take {gib:,.1f} GiB, and the limit is {MAX_GIB} GiB. {advice}")


def _held_bytes(agent: Agent, schedule: str) -> int:
    if agent.plays_in_lanes and schedule == "cpu":  # Those take an episode step by step.
        return 0
    state = jax.eval_shape(first_state, agent, np.uint32(0), {})
    held = [jax.eval_shape(agent.held, state)] * _COPIES_OF_A_STEP
    if not agent.plays_in_lanes:
        advice = "Use a shorter horizon, or fewer episodes or environments per update"
        check_fits("the episodes of one update", held, advice)
    return size_of(held)


def default_gib(platform: str) -> float:
    """What training may take of each device."""
    device = jax.local_devices(backend=platform)[0]
    if device.platform == "cpu":
        return _CPU_GIB
    return _SHARE_OF_AN_ACCELERATOR * device.memory_stats()["bytes_limit"] / GIB


def size_of(shapes: Any) -> int:
    return sum(shape.size * shape.dtype.itemsize for shape in jax.tree.leaves(shapes))
