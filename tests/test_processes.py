"""Real processes: killed, out of disk, and two at once. All must end with the same bits."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest

from stored_runs import assert_same_bits

pytestmark = pytest.mark.slow

SWEEP = "sweep FourGridworld --seeds 9 --step-size 0.01 0.1 --episodes 4000 --bins 7 --json"
# Several batches, however many cores there are, and a checkpoint every hundred episodes.
FRAGILE = "--memory 0.00008 --checkpoint-seconds 0"
ONE_DEVICE_EACH = "import os; os.process_cpu_count = lambda: 1"


def start(out, flags="", before=ONE_DEVICE_EACH, **variables):
    program = f"{before}\nfrom hindsight_experiments.cli import main; main()"
    command = [sys.executable, "-c", program, *f"{SWEEP} {flags}".split(), "--out", out]
    # The processes talk over loopback, which a proxy must not take.
    inherited = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=inherited | variables, **pipes)


def finish(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed and json.loads(printed)


def checkpoints(out, pattern="*[0-9]"):
    return {path.name for path in out.glob(f"checkpoints/*/{pattern}")}


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, quick_processes):
    out = tmp_path_factory.mktemp("plain")
    finish(start(out))
    return out


def started_and_saving(out):
    before, process = checkpoints(out), start(out, FRAGILE)
    wait_until(lambda: checkpoints(out) - before, process)
    return process


def assert_resumes_to(plain, out):
    report = finish(start(out, "--memory 0.00008"))
    assert report["notes"][0].startswith("Resumed from a checkpoint")
    assert_same_bits(out, plain)
    assert not (out / "checkpoints").exists()


def test_a_sweep_that_is_killed_as_it_writes_ends_as_one_that_is_not(plain, tmp_path, hindsight):
    out = tmp_path / "out"
    process = started_and_saving(out)
    with pytest.raises(SystemExit, match="in use by another process"):
        hindsight(f"{SWEEP} --out {out}")
    while True:  # Freeze it until it is caught in the middle of a write.
        wait_until(lambda: checkpoints(out, "*tmp*/*"), process)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if checkpoints(out, "*tmp*"):
            break
        process.send_signal(signal.SIGCONT)
    process.kill()
    process.communicate()
    assert_resumes_to(plain, out)


def test_so_does_one_that_is_stopped_in_other_ways_and_runs_out_of_disk(plain, tmp_path):
    out, chance = tmp_path / "out", random.Random(0)
    for number in (signal.SIGKILL, signal.SIGINT):
        process = started_and_saving(out)
        time.sleep(chance.uniform(0, 1))
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert "Traceback" not in errors

    saved = checkpoints(out)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    process = start(out, FRAGILE, before=f"{ONE_DEVICE_EACH}; {limit}")
    errors = process.communicate()[1]
    assert (process.returncode, checkpoints(out)) == (1, saved)
    assert "cannot write a checkpoint" in errors
    assert "Traceback" not in errors
    assert_resumes_to(plain, out)


def test_the_command_line_keeps_what_it_compiles(plain, compilation_cache):
    assert list(compilation_cache.glob("jit__advance*"))


def test_two_processes_stop_together_resume_and_agree_with_one(plain, tmp_path):
    def start_both(flags):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
        job |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
        # Only the leader may use its folder, so hosts need no disk in common.
        return [
            start(tmp_path / rank, flags, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank)
            for rank in "01"
        ]

    leader, other = start_both("--distributed --checkpoint-seconds 0")
    try:
        wait_until(lambda: checkpoints(tmp_path / "0"), leader)
        other.terminate()
        assert [leader.wait(), other.wait()] == [128 + signal.SIGTERM] * 2
        leader, other = start_both("--distributed")
        report, silence = finish(leader), finish(other)
    finally:
        leader.kill()
        other.kill()
    assert (report["device"], silence) == ("2 × cpu", "")
    assert report["notes"][0].startswith("Resumed from a checkpoint")
    assert not (tmp_path / "1").exists()
    assert_same_bits(tmp_path / "0", plain)
