"""Keeping the processes of `jax.distributed` in step. Only the leader touches the disk."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather

from hindsight_jax import InputError


class LeftToLeader(Exception):
    """This process has done its part. The results are the leader's to write."""


def is_leader() -> bool:
    return jax.process_index() == 0


def from_leader(task: Callable[[], Any]) -> Any:
    """Run `task` in the leader alone. All get its plain data and arrays, or all fail."""
    if jax.process_count() == 1:
        return task()
    if not is_leader():
        answer = msgpack_restore(_broadcast(b""))
        if "error" in answer:
            raise InputError(f"in process 0: {answer['error']}")
        return answer["value"]
    try:
        value = task()
    except Exception as error:
        _broadcast(msgpack_serialize({"error": str(error)}))
        raise
    _broadcast(msgpack_serialize({"value": value}))
    return value


def largest(*numbers: int) -> list[int]:
    """Of each number, the largest that any process has."""
    if jax.process_count() == 1:
        return list(numbers)
    return process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()


def _broadcast(message: bytes) -> bytes:
    # JAX broadcasts by adding zeros, which keeps bytes as they are but not every float.
    high, low = broadcast_one_to_all(np.array(divmod(len(message), 2**30), np.int32)).tolist()
    padded = np.frombuffer(message.ljust(high * 2**30 + low, b"\0"), np.uint8)
    return np.asarray(broadcast_one_to_all(padded), np.uint8).tobytes()
