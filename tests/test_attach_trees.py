"""`heaptide attach` with several ids, and with the descendants that a process has already."""

import contextlib
import os
import signal
import sys

import pytest

import support
from attaching import Attachment, attached, target_of
from support import HEAPTIDE, KIB, MIB, PROGRAMS, about, execute

SERVER = (sys.executable, PROGRAMS / "prefork.py")

pytestmark = pytest.mark.usefixtures("heaptide")


def children_of(target):
    return [int(word) for word in target.greeting.split()[1:]]


def pids_in(summary):
    return [process["pid"] for process in summary["processes"]]


@contextlib.contextmanager
def attached_to(*words, folder):
    path = folder / "attached.heaptide"
    with support.started(HEAPTIDE, "attach", *words, "-fo", path) as process:
        assert "attached to" in process.stderr.readline()
        yield Attachment(path, process)


def test_a_masters_id_records_its_workers_and_those_that_it_forks_later(tmp_path):
    with target_of(*SERVER) as target:
        for worker_count in (2, 3):
            with attached(target, tmp_path) as attachment:
                target.do("keep")
                target.do("fork")
                target.do("keep")
                run = attachment.end()
            summary = run.summary()
            assert len(summary["processes"]) == worker_count + 2
            assert run.owned("handle_request", view="end") == about((2 * worker_count + 1) * MIB, 256 * KIB)
            assert summary["warnings"] == []
            # The 64 MiB that they all share count once.
            assert 64 * MIB < summary["earlier_bytes"] < 100 * MIB
            assert 64 * MIB < run.timeline()[-1]["rss_bytes"] <= summary["peak_rss_bytes"] < 128 * MIB
        target.finish()


def test_no_children_records_only_the_ids_that_are_given(tmp_path):
    with target_of(*SERVER) as target:
        worker = children_of(target)[1]
        with attached_to(f"{worker},{target.pid}", worker, "--no-children", folder=tmp_path) as attachment:
            target.do("keep")
            run = attachment.end()
        assert pids_in(run.summary()) == [target.pid, worker]
        assert run.owned("handle_request", view="end") == about(MIB)


def test_it_lasts_until_every_named_process_has_ended(tmp_path):
    with (
        target_of(*SERVER) as first,
        target_of(*SERVER) as second,
        attached_to(first.pid, second.pid, folder=tmp_path) as attachment,
    ):
        first.finish()
        attachment.wait_for_ticks(3)
        second.do("keep")
        second.finish()
        run = attachment.finish()
    assert len(run.summary()["processes"]) == 6
    assert run.owned("handle_request") == about(2 * MIB)


def test_processes_that_refuse_are_reported_and_the_rest_are_recorded(tmp_path):
    unused_pid = 2**31 - 1
    with target_of(*SERVER, "sleep", "1000") as target:
        *workers, stopped = children_of(target)
        os.kill(stopped, signal.SIGSTOP)
        support.wait_until(lambda: support.process_state(stopped) == "T")
        with attached_to(unused_pid, target.pid, folder=tmp_path) as attachment:
            assert f"process {unused_pid} is not recorded: there is no such" in attachment.process.stderr.readline()
            target.do("keep")
            run = attachment.end()
    summary = run.summary()
    assert sorted(pids_in(summary)) == sorted([target.pid, *workers])
    assert run.owned("handle_request", view="end") == about(2 * MIB)
    missing, refused = summary["warnings"]
    assert missing.startswith(f"process {unused_pid} ")
    assert refused.startswith(f"process {stopped} (sleep 1000) was not recorded")
    assert "it is stopped" in refused


def test_the_descendants_of_a_process_that_refuses_are_recorded(tmp_path):
    with target_of(*SERVER) as target:
        os.kill(target.pid, signal.SIGSTOP)
        support.wait_until(lambda: support.process_state(target.pid) == "T")
        with attached_to(target.pid, folder=tmp_path) as attachment:
            os.kill(target.pid, signal.SIGCONT)
            target.do("keep")
            run = attachment.end()
        assert sorted(pids_in(run.summary())) == sorted(children_of(target))
        assert run.owned("handle_request", view="end") == about(2 * MIB)
        assert f"process {target.pid} (" in run.summary()["warnings"][0]


def test_a_child_in_another_network_namespace_is_reported(tmp_path):
    with target_of(*SERVER, *support.need_namespaces("--net"), "sleep", "1000") as target:
        apart = children_of(target)[2]
        support.wait_until(lambda: (target.proc("..") / str(apart) / "comm").read_text() == "sleep\n")
        with attached(target, tmp_path) as attachment:
            (warning,) = attachment.end().summary()["warnings"]
    assert warning.startswith(f"process {apart} ")
    assert "another network namespace" in warning


def test_if_all_refuse_it_fails_with_the_first_cause_and_leaves_no_file(tmp_path):
    outcome = execute(HEAPTIDE, "attach", 2**31 - 1, 2**31 - 2, cwd=tmp_path)
    assert outcome.status == 2
    assert outcome.stderr.startswith(f"heaptide: cannot attach to {2**31 - 1}: there is no such process")
    assert not list(tmp_path.iterdir())


def test_the_process_that_everything_descends_from_is_refused(tmp_path):
    alone = support.need_namespaces("--pid", "--fork", "--mount-proc")
    outcome = execute(*alone, "sh", "-c", '"$0" attach $$ --duration 1ms; exit $?', HEAPTIDE, cwd=tmp_path)
    assert outcome.status == 2
    assert "cannot attach to 1: its descendants are every process here" in outcome.stderr
