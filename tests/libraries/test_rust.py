"""The Rust crate: its own tests, alone and under `heaptide run`, and its example."""

import json
import re
import shutil

import pytest

import support
from support import MIB, need, output_of

# One folder for every cargo project here, so that what they depend on is compiled once.
TARGET = support.ROOT / "build" / "cargo"
CRATE = support.ROOT / "rust"


def cargo(project, command, *options):
    version = output_of(need("cargo"), "--version").split()[1]
    if [int(part) for part in version.split(".")[:2]] < [1, 88]:
        support.lacking("Rust 1.88")
    env = {"CARGO_TARGET_DIR": TARGET}
    return output_of("cargo", command, "--locked", *options, cwd=project, env=env, timeout=280)


def built(project, *options):
    messages = map(json.loads, cargo(project, "build", "--message-format=json", *options).splitlines())
    (executable,) = (message["executable"] for message in messages if message.get("executable"))
    return executable


@pytest.fixture(scope="module")
def crate_tests():
    return built(CRATE, "--test", "accounting")


def assert_all_passed(output):
    __tracebackhide__ = True
    listed = re.findall(r"^        (\w+),$", (CRATE / "tests/accounting.rs").read_text(), re.MULTILINE)
    assert listed
    assert output.splitlines() == [f"test {name} ... ok" for name in listed]


def test_the_crates_own_tests_pass(crate_tests):
    assert_all_passed(output_of(crate_tests))


def test_the_crates_documentation_runs():
    assert "1 passed" in cargo(CRATE, "test", "--doc")


def test_the_crates_own_tests_pass_beside_a_dormant_library(heaptide, crate_tests):
    assert_all_passed(output_of(crate_tests, env={"LD_PRELOAD": support.AGENT}))


@pytest.mark.parametrize("level", ["count", "exact"])
def test_the_crates_own_tests_pass_under_run(record, crate_tests, level):
    assert_all_passed(record(crate_tests, level=level).stdout)


def test_under_run_the_capture_has_each_block_once(record, crate_tests, level):
    run = record(crate_tests, "blocks_are_still_counted_while_stacks_are_off", level=level)
    run.assert_owns({"[stacks off]": 32 * MIB, "accounting::load_table": 16 * MIB}, view="allocated")


def test_the_crate_hooks_nothing_in_the_c_library(crate_tests):
    defined = output_of("nm", "--defined-only", "--format=just-symbols", crate_tests).split()
    assert "heaptide_wrap_alloc" in defined
    assert not {"malloc", "free", "mmap", "pthread_create"} & set(defined)


def test_the_example_builds_against_the_installed_crate():
    # At a fixed place, or else each run would leave another build of the crate behind.
    prefix = support.BUILD / "installed-crate"
    shutil.rmtree(prefix, ignore_errors=True)
    output_of("cmake", "--install", support.BUILD, "--prefix", prefix, "--component", "rust")
    output = output_of(built(prefix / "share/heaptide/examples/rust"))
    assert output.startswith(f"19 tiles are cached\n{19 * MIB} bytes from\nalloc::")
    assert re.search(r"^tile_cache::render_tile \(.*main.rs:12\)\ntile_cache::main ", output, re.MULTILINE)
