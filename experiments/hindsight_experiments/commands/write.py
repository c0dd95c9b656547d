"""`hindsight write`."""

from hindsight_experiments.names import find_env, listable
from hindsight_experiments.options import Write
from hindsight_experiments.report import Report
from hindsight_jax import InputError, write_pomdp


def run(options: Write) -> Report:
    if options.file.exists():
        raise InputError(f"{options.file} exists. Choose another name, or remove it")
    env = find_env(options.model, options.layouts, options.episodic, options.discount)
    notes = write_pomdp(listable(env, "write"), options.file, discount=options.discount)
    return Report({"file": str(options.file)}, notes=[*notes, f"Wrote {options.file}"])
