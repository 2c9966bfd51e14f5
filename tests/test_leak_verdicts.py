"""The verdicts of heaptide leaks on the shapes of real services, and the gates where they cannot judge."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from attaching import attached, target_of
from support import HEAPTIDE, MIB, PROGRAMS, execute, output_of

SHAPES = PROGRAMS / "leak_shapes.py"
RUN = ["replaced_workers", "one_worker_of_three", "replaced_workers_with_caches", "a_busy_and_a_quiet_worker"]
RUN += ["load_then_idle", "cache_then_idle", "shared_helper", "few_samples", "batch_job", "raw_mappings"]
RUN += ["stages", "spread_over_lines", "slow_load_then_idle"]


@pytest.fixture(scope="module")
def captures(heaptide, made_once, compiled):
    """The programs mostly sleep, so they are recorded all at once."""
    commands = {name: [sys.executable, SHAPES, name] for name in RUN}
    commands["shared_buffers"] = [compiled("shared_buffers.c")]
    commands["short_work"] = ["sh", "-c", '"$0" -c "b\'x\' * 50_000_000"; sleep 2', sys.executable]
    commands["under_a_shell"] = ["sh", "-c", '"$0" "$1" load_then_idle; true', sys.executable, SHAPES]

    def make(folder):
        def run(name):
            output_of(heaptide, "run", "--seed", 1, "-o", folder / name, "--", *commands[name])

        with ThreadPoolExecutor(len(commands)) as pool:
            list(pool.map(run, commands))

    return made_once("leak-shapes", make)


def sites(path, verdict="growing"):
    report = json.loads(output_of(HEAPTIDE, "leaks", path, "--json"))
    return [site for site in report["sites"] if site["verdict"] == verdict]


def gate(path, limit="1MiB/min"):
    return execute(HEAPTIDE, "leaks", path, "--fail-above", limit)


def test_workers_that_are_replaced_are_each_judged_over_their_own_life(captures):
    [site] = sites(captures / "replaced_workers")
    assert (site["function"], site["growing_worker_count"], site["worker_count"]) == ("handle", 3, 3)
    assert MIB < site["bytes_per_second"] < 6 * MIB
    outcome = gate(captures / "replaced_workers")
    assert outcome.status == 1 and "grows in 3 of 3 workers" in outcome.stdout


def test_workers_that_do_not_leak_are_counted_too(captures):
    [site] = sites(captures / "one_worker_of_three")
    assert (site["growing_worker_count"], site["worker_count"]) == (1, 3)


@pytest.mark.parametrize("name", ["load_then_idle", "under_a_shell"])
def test_idleness_after_the_traffic_hides_no_leak_and_does_not_thin_its_rate(captures, name):
    [site] = sites(captures / name)
    report = json.loads(output_of(HEAPTIDE, "leaks", captures / name, "--json"))
    assert site["function"] == "handle" and gate(captures / name).status == 1
    assert site["bytes_per_second"] > 1.05 * site["bytes"] / report["to_s"]


@pytest.mark.parametrize(
    "name", ["replaced_workers_with_caches", "a_busy_and_a_quiet_worker", "cache_then_idle", "batch_job"]
)
def test_caches_and_loads_raise_no_alarm(captures, name):
    assert sites(captures / name) == []
    assert "handle" in [
        site["function"] for site in sites(captures / name, "plateau") + sites(captures / name, "steady")
    ]
    assert gate(captures / name).status == 0


def test_the_stages_of_a_job_do_not_add_up_to_a_leak(captures):
    outcome = execute(HEAPTIDE, "leaks", captures / "stages")
    assert outcome.status == 0 and "together" not in outcome.stdout


def test_a_leak_that_is_spread_over_many_lines_does_not_pass(captures):
    outcome = gate(captures / "spread_over_lines")
    assert outcome.status in (1, 2) and "no leak shows" not in outcome.stdout, outcome.stdout


def test_a_load_with_little_of_a_processor_is_not_called_a_leak(captures):
    assert sites(captures / "slow_load_then_idle") == []


def test_a_helper_shows_the_rate_of_each_caller_where_their_paths_part(captures):
    [site] = sites(captures / "shared_helper")
    shares = {
        caller["function"].split(".")[0]: caller["bytes_per_second"] / site["bytes_per_second"]
        for caller in site["callers"]
    }
    assert site["function"] == "render"
    assert shares == pytest.approx({"errors": 0.5, "orders": 0.25, "prices": 0.25}, abs=0.02)
    assert re.search(r"/min +from leak_shapes.py:\d+ prices", gate(captures / "shared_helper").stdout)


def test_too_few_samples_are_no_plateau(captures):
    found = sites(captures / "few_samples", "unsure") + sites(captures / "few_samples")
    assert "handle" in [site["function"] for site in found]


def test_shared_memory_that_is_never_unmapped_is_a_leak(captures):
    [site] = sites(captures / "shared_buffers")
    assert site["function"] == "open_channel" and site["bytes"] > 150 * MIB
    assert "load_config" in [site["function"] for site in sites(captures / "shared_buffers", "steady")]
    assert gate(captures / "shared_buffers").status == 1


def test_resident_memory_that_no_site_explains_is_the_finding(captures):
    [site] = sites(captures / "raw_mappings")
    assert (site["function"], site["line"], site["part"]) == ("[resident memory]", None, "rest")
    outcome = gate(captures / "raw_mappings")
    assert outcome.status == 1 and "no site explains" in outcome.stdout and "no leak shows" not in outcome.stdout


def attach_to(name, folder):
    folder.mkdir()
    with target_of(sys.executable, SHAPES, name) as target, attached(target, folder, seed=1) as attachment:
        target.do("work")
        return attachment.end().path


def test_after_an_attach_entries_that_replace_older_ones_are_no_leak_and_hide_none(heaptide, tmp_path):
    with ThreadPoolExecutor() as pool:
        names = ["full_cache", "full_cache_and_leak", "untouched_leak"]
        healthy, leaky, untouched = pool.map(lambda name: attach_to(name, tmp_path / name), names)
    assert [site["function"].split(".")[0] for site in sites(untouched)] == ["untouched_leak"]
    outcome = gate(healthy)
    assert sites(healthy) == [] and outcome.status == 0 and "full cache" in " ".join(outcome.stdout.split())
    [site] = sites(leaky)
    assert [caller["function"] for caller in site["callers"]] == ["full_cache"]
    assert gate(leaky).status == 1


def test_after_an_attach_the_keys_of_a_full_cache_go_with_its_values(heaptide, tmp_path):
    outcome = gate(attach_to("full_cache_of_small_objects", tmp_path / "cache"))
    assert outcome.status == 0, outcome.stdout


def test_a_program_that_was_too_short_does_not_pass_because_its_shell_was_long(captures):
    outcome = gate(captures / "short_work")
    assert outcome.status == 2 and "too short" in outcome.stderr


def test_a_limit_that_is_finer_than_the_samples_does_not_pass(captures):
    outcome = gate(captures / "cache_then_idle", "1KiB/min")
    assert outcome.status == 2 and "--exact" in outcome.stderr


def test_no_gate_passes_a_capture_that_is_cut(captures, tmp_path):
    whole, cut = captures / "cache_then_idle", tmp_path / "cut"
    cut.write_bytes(whole.read_bytes()[:-30])
    for command in (["leaks", cut], ["diff", whole, cut], ["diff", cut, whole]):
        outcome = execute(HEAPTIDE, *command, "--fail-above", "1GiB")
        assert outcome.status == 2 and "incomplete" in outcome.stderr, command
    assert execute(HEAPTIDE, "diff", whole, cut).status == 0


def test_no_gate_passes_work_that_was_not_recorded(record, tmp_path):
    work = "import time; kept = b'x' * 30_000_000; time.sleep(0.5)"
    seen = record("true").path
    blind = record("sh", "-c", 'HEAPTIDE_RECORDER= "$0" -c "$1"; true', sys.executable, work).path
    update = ["--save-baseline", tmp_path / "baseline", "--markdown"]
    output_of(HEAPTIDE, "merge", seen, blind, "-o", tmp_path / "merged")
    for command in (["leaks", blind], ["leaks", tmp_path / "merged"], ["diff", seen, blind, *update]):
        outcome = execute(HEAPTIDE, *command, "--fail-above", "1GiB")
        assert outcome.status == 2 and "was not recorded" in outcome.stderr, command
    assert "could not be judged" in outcome.stdout and not (tmp_path / "baseline").exists()


def test_no_gate_passes_work_that_went_on_after_the_command(launch, tmp_path):
    work = "import pathlib, sys; pathlib.Path('began').touch(); sys.stdin.read()"
    script = 'exec 3<&0; "$0" -c "$1" <&3 & while ! test -e began; do sleep 0.1; done; sleep 0.3'
    running = launch("sh", "-c", script, sys.executable, work)
    assert running.process.wait() == 0
    outcome = gate(running.path, "1GiB")
    assert outcome.status == 2 and "record with --wait" in outcome.stderr


def test_no_gate_passes_when_small_helpers_have_crowded_out_the_warning_of_the_work(record):
    helpers = "for i in $(seq 60); do HEAPTIDE_RECORDER= sleep 1 & done; wait"
    work = "import time; kept = b'x' * 30_000_000; time.sleep(0.5)"
    script = f'"$0" -c "$1"; {helpers}; HEAPTIDE_RECORDER= "$0" -c "$1"; true'
    outcome = gate(record("sh", "-c", script, sys.executable, work).path, "1GiB")
    assert outcome.status == 2 and "not recorded" in outcome.stderr


def test_no_gate_passes_an_attached_process_that_became_another_program(heaptide, tmp_path):
    script = "import os; print('ready', flush=True); input(); os.execvp('cat', ['cat'])"
    with target_of(sys.executable, "-c", script) as target, attached(target, tmp_path) as attachment:
        target.tell("exec")
        outcome = gate(attachment.finish().path, "1GiB")
    assert outcome.status == 2 and "another program" in outcome.stderr
