import gc
import json
import os
import sys
from unittest.mock import Mock

import jax
import pytest
from hypothesis import settings

from hindsight_experiments.cli import main

# Three devices, so that sweeps are sharded and padded whatever the machine.
jax.config.update("jax_num_cpu_devices", 3)
# Most of the tests' time is compiling, so they ask for quick code generation. The main job gets
# the code that users get.
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_traceback_in_locations_limit", 0)
QUICK_XLA = "--xla_cpu_parallel_codegen_split_count=1"
if not os.environ.get("TEST_USUAL_EMITTERS"):  # XLA's older ones compile in about half the time.
    QUICK_XLA += " --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true"
with pytest.MonkeyPatch.context() as patch:
    patch.setenv("XLA_FLAGS", QUICK_XLA)
    jax.jit(abs)(0)  # XLA reads its flags once.

# Tracing makes many small objects, and looking for cycles among them is slow.
gc.freeze()
gc.set_threshold(100_000, 20, 100)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish():
    gc.freeze()  # pytest collects several times on its way out.


@pytest.fixture(autouse=True, scope="session")
def compilation_cache(tmp_path_factory):
    """For the processes that tests start, in place of the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder / "hindsight-jax"


@pytest.fixture(autouse=True)
def rolled_loops(monkeypatch):
    """Unrolled, the accelerator's ticks and strides are most of what a CPU has to compile."""
    monkeypatch.setattr("hindsight_jax.lanes.UNROLL", 1)
    monkeypatch.setattr("hindsight_jax.neural.spans.UNROLLS", False)


@pytest.fixture(autouse=True)
def one_device(monkeypatch, request):
    """Sharding adds a quarter to compiling, so only tests marked `sharded` get it by default."""
    if not request.node.get_closest_marker("sharded"):
        first = jax.local_devices()[:1]
        monkeypatch.setattr(jax, "local_devices", lambda **_: first)


@pytest.fixture(scope="module")
def quick_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")
        patch.setenv("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
        patch.setenv("XLA_FLAGS", QUICK_XLA)
        yield


@pytest.fixture
def optimised():
    """For tests that train for longer than they compile."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def hindsight(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hindsight_experiments.process.prepare", lambda **_: None)
    monkeypatch.setattr(jax, "clear_caches", Mock())  # Other tests share what is compiled.
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def run(command):
        main(command.split())
        printed = capsys.readouterr().out
        return json.loads(printed, parse_constant=pytest.fail) if "--json" in command else printed

    return run
