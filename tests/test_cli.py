"""The command line: help, options, variables, and one clear line for each mistake."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import MIB, ROOT, Capture, execute, need, output_of

COMMANDS = [
    "run",
    "attach",
    "summary",
    "report",
    "top",
    "leaks",
    "objects",
    "stacks",
    "diff",
    "export",
    "stream",
    "merge",
    "completion",
    "manual",
]


@pytest.fixture
def command(heaptide, tmp_path):
    """Run heaptide in the test's folder."""
    return lambda *words, **options: execute(heaptide, *words, cwd=tmp_path, **options)


def assert_refused(outcome, status, *phrases):
    __tracebackhide__ = True
    assert (outcome.status, outcome.stdout) == (status, "")
    assert re.fullmatch(r"heaptide: [^\n]+\n", outcome.stderr)
    for phrase in phrases:
        assert phrase in outcome.stderr


def captures_in(folder):
    return sorted(folder.glob("*.heaptide"))


def test_version(command):
    assert re.fullmatch(r"heaptide \d+\.\d+\.\d+\n", command("--version").stdout)


def test_help_lists_the_commands(command):
    outcome = command("--help")
    assert outcome.status == 0
    assert re.findall(r"^  (\w+) ", outcome.stdout, re.MULTILINE) == COMMANDS
    assert command() == ("", outcome.stdout, 2)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_option_that_help_has(command, name):
    outcome = command(name, "--help")
    assert outcome.status == 0
    assert outcome.stdout.split()[:3] == ["usage:", "heaptide", name]
    assert command("help", name) == command(name, "-h") == outcome
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert set(re.findall(r"--[a-z-]+", outcome.stdout)) <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("sumary", "did you mean summary?"),
        ("app.py", "did you mean heaptide run app.py?"),
        ("frobnicate", "unknown command 'frobnicate'"),
        ("summary --jsno", "did you mean --json?"),
        ("summary --exact", "unknown option --exact"),
        ("summary --json=yes", "--json takes no value"),
        ("summary --view", "--view needs a value"),
        ("summary --thread --json", "--thread needs a value"),
        (
            "summary --view paek",
            "--view: 'paek' is not peak, end, allocated, temporary, resident, cpu or wall; did you mean peak?",
        ),
        ("summary --by colour", "line, function, file, package, thread, process, allocator, task or tag"),
        ("summary --frames some", "useful, mine or all"),
        ("summary --pid me", "--pid: 'me' is not a whole number"),
        ("summary --at noon", "--at: 'noon' is not a duration"),
        ("summary --from 2s --to 1s", "--from 2s is after --to 1s"),
        ("summary --at 1s --to 2s", "does not go with"),
        ("summary --at 1s --view allocated", "use --to"),
        ("summary --at 1s --view temporary", "use --to"),
        ("summary --at 1s --view cpu", "for the time that was spent until then, use --to"),
        ("summary a b", "one capture at a time"),
        ("summary", "there is no *.heaptide file in this folder"),
        ("summary missing.heaptide", "missing.heaptide: No such file or directory"),
        ("summary .", "Is a directory"),
        ("summary -", "standard input: it is empty"),
        ("summary /dev/zero", "not a heaptide capture"),
        ("export", "needs a --format"),
        ("export --format svg", "'svg' is not collapsed, csv, events, json, massif, pprof, speedscope"),
    ],
)
def test_bad_usage_or_input_is_status_2(command, words, phrase):
    assert_refused(command(*words.split()), 2, phrase)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--exat", "did you mean --exact?"),
        ("--sample", "did you mean --sample-bytes?"),
        ("-output x", "did you mean --output?"),
        ("-z", "unknown option -z"),
        ("--level fine", "is not sample, exact or count"),
        ("--events --level count", "only at the exact level"),
        ("--sample-bytes lots", "--sample-bytes: 'lots' is not a size"),
        ("--sample-bytes 0", "the least is 1 B"),
        ("--depth 0", "the least is 1"),
        ("--depth=5000", "the most is 4096"),
        ("--seed -1", "is not a whole number"),
        ("--interval 0", "the least is 1.00 ms"),
        ("--max-size 1", "--max-size: 1 is too small"),
        ("--max-ledger 5GB", "the most is 4.00 GiB"),
        ("--output=", "--output needs a value"),
        ("-o no/such/folder", "No such file or directory"),
    ],
)
def test_a_bad_option_of_run_is_status_125_and_nothing_runs(command, tmp_path, options, phrase):
    assert_refused(command("run", *options.split(), "touch", "ran"), 125, phrase)
    assert not list(tmp_path.iterdir())


def test_a_command_that_cannot_run_has_the_statuses_of_env(command, tmp_path):
    (tmp_path / "data").touch()
    assert_refused(command("run"), 125, "needs a command")
    assert_refused(command("run", "./data"), 126, "./data", "Permission denied")
    assert_refused(command("run", "no-such-program"), 127, "no-such-program")
    assert_refused(command("run", "missing.py"), 127, "missing.py")
    assert_refused(command("run", "-m", "json.tool", env={"PATH": tmp_path}), 127, "no python3 or python")
    assert not captures_in(tmp_path)


def test_an_error_stays_one_harmless_line_whatever_was_typed(command):
    assert_refused(command("summary", "a\nb\x1b[2J"), 2, r"a\nb\x1b[2J")


def test_run_overwrites_only_when_told_to(command, tmp_path):
    (tmp_path / "out").write_text("precious")
    assert_refused(command("run", "-o", "out", "true"), 125, "out", "-f")
    assert (tmp_path / "out").read_text() == "precious"
    assert command("run", "-qfoout", "true") == ("", "", 0)
    assert Capture(tmp_path / "out").summary()["command"] == "true"


@pytest.mark.parametrize(("redirection", "stream"), [(">>", "output"), ("2>>", "error")])
def test_run_refuses_to_replace_the_file_that_the_program_prints_to(heaptide, tmp_path, redirection, stream):
    (tmp_path / "out").write_text("precious\n")
    outcome = execute("sh", "-c", f'"$0" run -f -o out touch ran {redirection} out', heaptide, cwd=tmp_path)
    assert outcome.status == 125
    complaint = f"heaptide: cannot write the capture to out: it is the program's standard {stream}\n"
    assert (tmp_path / "out").read_text() + outcome.stderr == "precious\n" + complaint
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_what_follows_the_command_is_the_programs(command):
    outcome = command("run", "--follow-fork", "--trace-python-allocators", "printf", "%s,", "--help", "--", "-q")
    assert outcome.stdout == "--help,--,-q,"
    assert outcome.stderr.startswith("heaptide: printf ")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("etl.py", "etl"),
        ("-m etl", "etl"),
        ("python3 etl.py", "etl"),
        ("python3 -u -W ignore -Xutf8 ./etl.py", "etl"),
        ("python3 -Bm etl", "etl"),
        ("python3 -c __import__('etl')", "python3"),
        ("env python3 etl.py", "env"),
    ],
)
def test_scripts_and_modules_run_and_name_the_capture(command, tmp_path, words, name):
    (tmp_path / "etl.py").write_text("import os, sys; print(os.getpid(), sys.argv[1:])")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    pid, arguments = command("run", *words.split(), "-q", "x", env={"PATH": path}).stdout.split(maxsplit=1)
    assert arguments == "['-q', 'x']\n"
    assert captures_in(tmp_path) == [tmp_path / f"{name}-{pid}.heaptide"]


def test_a_script_gets_python_where_there_is_no_python3(command, tmp_path):
    (tmp_path / "python").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / "app.py").write_text("print('ran')")
    outcome = command("run", "app.py", env={"PATH": tmp_path})
    assert outcome.stdout == "ran\n"
    assert outcome.stderr.startswith("heaptide: python app.py ")


def test_an_executable_script_keeps_the_interpreter_that_it_names(command, tmp_path):
    (tmp_path / "app.py").write_text(f"#!{need('sh')}\necho shell")
    (tmp_path / "app.py").chmod(0o755)
    assert command("run", "./app.py").stdout == "shell\n"


@pytest.mark.parametrize(
    ("variables", "options", "level"),
    [
        ({}, [], "sample"),
        ({"HEAPTIDE_LEVEL": "exact"}, [], "exact"),
        ({"HEAPTIDE_EXACT": "1"}, [], "exact"),
        ({"HEAPTIDE_EXACT": "0", "HEAPTIDE_LEVEL": ""}, [], "sample"),
        ({"HEAPTIDE_EXACT": "yes"}, ["--level=sample"], "sample"),
        ({"HEAPTIDE_LEVEL": "nonsense"}, ["--exact"], "exact"),
    ],
)
def test_variables_set_options_and_flags_beat_them(command, tmp_path, variables, options, level):
    variables = variables | {"HEAPTIDE_OUTPUT": "out", "HEAPTIDE_QUIET": "true"}
    assert command("run", *options, "true", env=variables) == ("", "", 0)
    assert Capture(tmp_path / "out").summary()["level"] == level


def test_a_bad_variable_is_named(command):
    assert_refused(command("run", "true", env={"HEAPTIDE_MAX_SIZE": "big"}), 125, "HEAPTIDE_MAX_SIZE: 'big'")
    assert_refused(command("run", "true", env={"HEAPTIDE_WAIT": "maybe"}), 125, "HEAPTIDE_WAIT: 'maybe'")


def test_seed_0_is_a_seed_like_any_other(replay):
    orders = [f"first malloc {slot} {1000 + slot}" for slot in range(4000)]
    first, second = (replay(*orders, seed="0").summary()["peak_bytes"] for _ in range(2))
    assert first == second > MIB


def test_without_a_file_the_newest_capture_is_read_and_named(command, record, tmp_path):
    old, new = record("true").path, record("false", status=1).path
    shutil.copy(old, tmp_path / "newer-but-no-capture")
    (tmp_path / "folder.heaptide").mkdir()
    for path, age in (old, 2), (new, 1):
        os.utime(path, (0, path.stat().st_mtime - age))
    outcome = command("summary")
    assert new.name in outcome.stderr
    assert outcome.stdout.startswith("heaptide: false ")


def test_a_dash_is_standard_input(heaptide, record):
    path = record("true").path
    with path.open("rb") as file:
        assert output_of(heaptide, "summary", "--json", "-", stdin=file) == output_of(
            heaptide, "summary", "--json", path
        )


def test_a_selection_that_matches_nothing_names_what_there_is(command, replay):
    run = replay(f"first malloc 0 {MIB}")
    summary = run.summary()
    pid, (thread,) = summary["processes"][0]["pid"], summary["threads"]
    assert_refused(command("summary", run.path, "--pid", pid + 1), 2, f"no process {pid + 1}", f"there is {pid}")
    assert_refused(command("summary", run.path, "--thread", "nobody"), 2, "'nobody'", f"there is {thread}")
    assert_refused(command("summary", run.path, "--at", "1h"), 2, "after the end of the capture")
