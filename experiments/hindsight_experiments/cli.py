"""The `hindsight` command."""

import importlib
import sys
from collections.abc import Sequence
from typing import get_args

import tyro

from hindsight_experiments.options import Options, Reproduce

_INTERRUPTED = 130  # as shells report SIGINT


def main(arguments: Sequence[str] | None = None) -> None:
    options: Options = tyro.extras.subcommand_cli_from_dict(
        {command.__name__.lower(): command for command in get_args(Options)},
        prog="hindsight",
        description="Policy gradients with hindsight baselines, under partial observability.",
        args=arguments,
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    try:
        _run(options)
    except KeyboardInterrupt:
        print("hindsight: interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _run(options: Options) -> None:
    # These imports take seconds, so they wait until the flags are known to be sound.
    from hindsight_experiments.terminal import show
    from hindsight_jax import InputError, use_all_cores

    use_all_cores()
    name = options.name if isinstance(options, Reproduce) else type(options).__name__.lower()
    command = importlib.import_module(f"hindsight_experiments.{name}")
    try:
        if isinstance(options, Reproduce) and options.layouts and name != "gridworld":
            raise InputError(f"--layouts is for gridworld, not for {name}")
        show(command.run(options), as_json=options.json)
    except (InputError, OSError) as error:
        sys.exit(f"hindsight: {error}")
