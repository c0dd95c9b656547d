import json
import sys

import jax
import pytest
from hypothesis import settings

from hindsight_experiments.cli import main

# Three devices, so that sweeps are sharded and padded whatever the machine.
jax.config.update("jax_num_cpu_devices", 3)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def hindsight(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hindsight_jax.use_all_cores", lambda: None)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def run(command):
        main(command.split())
        printed = capsys.readouterr().out
        return json.loads(printed, parse_constant=pytest.fail) if "--json" in command else printed

    return run
