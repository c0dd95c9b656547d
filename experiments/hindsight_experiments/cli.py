"""The `hindsight` command."""

import importlib
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tyro

from hindsight_experiments.options import COMMANDS, Bench, Running, Sweep


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    options: Any = tyro.extras.subcommand_cli_from_dict(
        {command.__name__.lower(): command for command in COMMANDS},
        prog="hindsight",
        description="Policy gradients with hindsight baselines, under partial observability.",
        args=arguments,
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    if isinstance(options, Sweep):
        flags = (word[2:].partition("=")[0] for word in arguments if word.startswith("--"))
        options = replace(options, typed=frozenset(flag.replace("-", "_") for flag in flags))
    advice = ". The same command goes on from the last checkpoint" * isinstance(options, Running)

    def stop(number: int, _: Any = None) -> None:
        print(f"hindsight: interrupted{advice}", file=sys.stderr)
        sys.exit(128 + number)  # as shells report a signal

    before = signal.signal(signal.SIGTERM, stop)
    try:
        _run(options)
    except KeyboardInterrupt:
        stop(signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)


def _run(options: Any) -> None:
    # These imports take seconds, so they wait until the flags are known to be sound.
    from hindsight_experiments import process

    process.prepare(
        distributed=isinstance(options, Running) and options.distributed,
        with_cache=not isinstance(options, Bench),  # It would hide the time of compiling.
    )

    from hindsight_experiments.hosts import LeftToLeader
    from hindsight_experiments.terminal import show
    from hindsight_jax import InputError

    name = type(options).__name__.lower()
    command = importlib.import_module(f"hindsight_experiments.commands.{name}")
    try:
        show(command.run(options), as_json=options.json)
    except LeftToLeader:
        pass
    except (InputError, OSError) as error:
        sys.exit(f"hindsight: {error}")
