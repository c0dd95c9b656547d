"""The one process-wide setting that hindsight-jax asks for."""

import os

import jax
from jax.extend.backend import clear_backends


def use_all_cores() -> None:
    """Make each CPU core a JAX device, so that sweeps spread over them all.

    Call it before making any array or agent. It does nothing where JAX has an accelerator, or
    after `jax.distributed.initialize`, which settles the devices.
    """
    if jax.distributed.is_initialized():
        return
    cores = os.process_cpu_count() or 1  # those that taskset or SLURM grant
    if jax.default_backend() == "cpu" and jax.local_device_count() < cores:
        # Importing gymnax starts the backend, and a started backend cannot gain devices.
        clear_backends()
        jax.config.update("jax_num_cpu_devices", cores)
