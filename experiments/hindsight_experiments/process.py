"""What commands do to their whole process."""

import gc
import os
import sys
import warnings

import jax
import platformdirs

_CACHE_BYTES = 2**30
_SECONDS_WORTH_CACHING = 0.05
# The other processes wait this long for the leader to write, evaluate and draw.
_SECONDS_TO_FINISH = 3600


def prepare(distributed: bool, with_cache: bool) -> None:
    # Imports and tracing make many small objects, and looking for cycles among them is slow.
    gc.set_threshold(100_000, 20, 100)
    if with_cache:
        _cache_compiled_programs()
    else:
        jax.config.update("jax_enable_compilation_cache", False)
    if distributed:
        _join_the_others()

    # Importing it starts JAX's backend, which settles the processes that take part.
    import hindsight_jax

    hindsight_jax.use_all_cores()


def drop_compiled_programs() -> None:
    """JAX keeps them all. About 40 neural ones use up the memory mappings that Linux allows."""
    jax.clear_caches()


def _cache_compiled_programs() -> None:
    # A cache that the user has set up is theirs to size.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("hindsight-jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _SECONDS_WORTH_CACHING)
    # A cache that cannot be used costs time and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _join_the_others() -> None:
    # The CPU's collectives greet on standard output, which is for the report alone.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # This service would take SIGTERM for itself, and we need that for a checkpoint.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(shutdown_timeout_seconds=_SECONDS_TO_FINISH)
    except ValueError as error:
        sys.exit(f"hindsight: --distributed found no SLURM, MPI or TPU job to join: {error}")
