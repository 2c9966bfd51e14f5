"""Things that programs rarely do, and that a profiler inside them could turn into a crash or a wrong answer."""

import re

import pytest

from support import AGENT, MIB, PAGE, PROGRAMS, execute, need


@pytest.fixture
def hazards(compiled):
    return compiled("hazards.c")


@pytest.fixture
def plugins(compiled):
    flags = ["hazards_plugin.c", "-shared", "-fPIC"]
    return {"PLUGIN": compiled(*flags), "SECOND_PLUGIN": compiled(*flags, "-DNAME=second_plugin")}


def test_a_program_that_confines_itself_with_seccomp_is_not_killed(record, hazards, level):
    assert record(hazards, "seccomp", level=level).owned("main", "confined_work") == 4 * MIB


def test_a_vforked_child_that_confines_itself_leaves_its_parent_free(record, hazards):
    assert record(hazards, "confined_vfork").owned("confined_vfork", "hold", view="allocated") == 4 * MIB


def test_a_child_that_a_signal_handler_forks_may_return_into_a_hook(record, hazards, level):
    run = record(hazards, "fork_in_handler", level=level)
    first = run.summary()["processes"][0]["pid"]
    assert run.owned("fork_in_handler", "hold", view="end", pid=first) == MIB


@pytest.mark.parametrize("options", [{}, {"level": "count"}, {"events": True}, {"wall": True}], ids=str)
def test_a_program_may_turn_off_the_time_stamp_counter(record, hazards, options):
    run = record(hazards, "without_tsc", **options)
    assert run.owned("without_tsc", "hold", view="allocated") == 12 * MIB
    assert run.endings() == 2 * [(0, None)]


def test_opening_a_reservation_again_and_again_counts_it_once(record, hazards):
    assert record(hazards, "reopening").owned("reopening", view="allocated") == 100000 * PAGE


def test_a_library_that_glibc_unloaded_unseen_does_not_lend_its_name(record, hazards, plugins):
    run = record(hazards, "after_iconv", level="exact", env=plugins)
    assert run.owned("main", "after_iconv", "first_plugin") == 4 * MIB


def test_a_c11_thread_has_its_origin_and_its_names_after_main_has_gone(record, hazards):
    assert record(hazards, "c11_thread").owned("c11_thread", "[new thread]", "outliving_main") == 4 * MIB


def test_a_leak_checker_still_finds_a_recorded_block(record, compiled, level):
    run = record(compiled("hazards.c", "-fsanitize=leak"), "leak", level=level, status=23)
    assert f"{MIB} byte(s) leaked" in run.stderr


def test_valgrind_finds_no_error_in_the_agent_and_the_heap_is_recorded(record, hazards):
    valgrind = [need("valgrind"), "-q", "--error-exitcode=9", "--soname-synonyms=somalloc=nouserintercepts"]
    assert record(*valgrind, hazards, "leak", level="exact").owned("leak_a_block") == MIB


def test_a_child_in_a_user_namespace_is_followed(record, hazards):
    run = record(need("unshare"), "--map-user=1234", hazards, "leak")
    assert run.owned("leak_a_block") == MIB


@pytest.mark.parametrize("scenario", re.findall(r"SCENARIO\((\w+)\)", (PROGRAMS / "hazards_linked.c").read_text()))
def test_the_api_bears(scenario, compiled, plugins, tmp_path):
    program = compiled("hazards_linked.c", AGENT, f"-Wl,-rpath,{AGENT.parent}")
    assert execute(program, scenario, env=plugins, cwd=tmp_path) == ("", "", 0)
