"""`hindsight bench`."""

from datetime import UTC, datetime

import jax

from hindsight_experiments.bench import views
from hindsight_experiments.bench.cases import USUAL, Selection
from hindsight_experiments.bench.earlier import Earlier
from hindsight_experiments.bench.scaling import Case, cases_of
from hindsight_experiments.configs import package_versions
from hindsight_experiments.folders import Folder
from hindsight_experiments.options import Bench
from hindsight_experiments.report import Report, describe_devices
from hindsight_experiments.terminal import say
from hindsight_jax.errors import InputError, check_count, check_range
from hindsight_jax.sweeps import MAX_RUNS

MAX_REPEATS, MAX_SECONDS = 1000, 10


def run(options: Bench) -> Report:
    seconds, repeats = (0.05, 3) if options.quick else (0.4, 5)
    seconds = seconds if options.seconds is None else options.seconds
    check_range("seconds", seconds, MAX_SECONDS)
    if options.repeats is not None:
        repeats = check_count("repeats", options.repeats, MAX_REPEATS, least=2)
    for runs in options.runs:
        check_count("runs", runs, MAX_RUNS)
    earlier, selection = options.against and Earlier(options.against), Selection(options)
    # No two commands are the same work, so no result is ever replaced.
    config = {"name": "bench", "time": datetime.now(UTC).isoformat()}
    with Folder(config, options.out, "bench" + "-quick" * options.quick) as folder:
        cases = _timed(selection, seconds, repeats)
        facts = {
            "cases": cases,
            "repeats": repeats,
            "device": describe_devices(jax.local_devices()),
            "versions": package_versions(),
        }
        setting = f"On {facts['device']}, with jax {jax.__version__}."
        notes = [f"{setting} Medians and ranges of {repeats} turns, after a warm-up."]
        notes += [*_leads(cases), *dict.fromkeys(f"Left out: {x}" for x in selection.left_out)]
        notes += earlier.compare(facts) if earlier else []
        views.draw_scaling(folder.path / "scaling", cases, setting)
        return folder.close(Report(facts, views.tables(cases), notes))


def _timed(selection: Selection, seconds: float, repeats: int) -> list[Case]:
    """A series that turns out not to run costs none of the others."""
    cases = []
    for number, series in enumerate(selection.series, start=1):
        name = f"{series.labels.kind} of {views.name_of(series.labels._asdict())}"
        try:
            for case in cases_of(series, seconds, repeats):
                cases.append(case)
                speed = f"{views.rate(case['steps_per_second'])} steps a second"
                say(f"{number}/{len(selection.series)} {name} × {case['runs']:,}: {speed}")
        except InputError as error:
            selection.left_out.append(f"{name}: {error}.")
    selection.check_any(cases)
    return cases


def _leads(cases: list[Case]) -> list[str]:
    main = {(each["agent"], each["runs"]): each for each in cases if each["kind"] == "main-job"}
    notes = []
    for (agent, runs), usual in main.items():
        if agent == USUAL and (ours := main.get(("reinforce", runs))):
            lead = ours["over_usual_style"] = ours["steps_per_second"] / usual["steps_per_second"]
            notes.append(
                f"Over {runs:,} runs of {ours['episodes']:,} episodes, the main job has {lead:.1f} "
                "times the speed of the usual JAX style. The lead grows as episodes get shorter."
            )
    return notes
