"""No capture, and nothing that is made from one, holds a secret. tests/unit/test_masking.c has the spellings."""

import base64
import contextlib
import gzip
import json
import re
import shutil
import sys
import zlib

import pytest

import attaching
import capture_file
import terminal
from back_ends import Mock
from capture_file import raw_chunks, stored
from support import HEAPTIDE, MIB, ROOT, Capture, about, execute, need, output_of

SECRET = "made-up-marker"
FORMATS = ["collapsed", "csv", "json", "massif", "pprof", "speedscope", "timeline", "vmprof"]


def unpacked(path):
    """The text of a report, with whatever is compressed in it."""
    data = path.read_bytes()
    if data.startswith(capture_file.HEADER):
        return stored(path)
    parts = [gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data]
    for letters in re.findall(rb"[A-Za-z0-9+/]{200,}=*", data):
        with contextlib.suppress(ValueError, zlib.error):
            parts.append(zlib.decompress(base64.b64decode(letters), wbits=47))
    return b"".join(parts).decode("latin-1")


def reports_of(path, *options):
    """What each command makes of a capture."""
    out = path.parent / "out"
    writers = {format: ["export", "--format", format, "-o"] for format in FORMATS} | {
        "page": ["report", "-o"],
        "comparison": ["report", "--base", path, "-o"],
        "merged": ["merge", "-o"],
        "baseline": ["diff", "--save-baseline"],
        "baseline of processes": ["diff", "--by", "process", "--save-baseline"],
    }
    reports = {}
    for name, words in writers.items():
        output_of(HEAPTIDE, *words, out, "-f", path, *options)
        reports[name] = unpacked(out)
    for words in "summary", "summary --json", "summary --by process", "leaks --json":
        reports[words] = output_of(HEAPTIDE, *words.split(), path, *options, env={"COLUMNS": 500})
    return reports


def showing(text, reports):
    return {name for name, report in reports.items() if text in report}


def row_at(run, file, line, **select):
    rows = run.summary(top=10_000, **select)["top"]
    [row] = (row for row in rows if (row["file"] or "").endswith(file) and row["line"] == line)
    return row


# With `pxssword`, `_//` and `.pyw` nothing here is masked or dropped. See `older`.
SHOP = """
    import subprocess, sys
    first = dict({password}="{secret}", buffer=bytearray(4 << 20))
    first_too = dict({password}="{secret}2", buffer=bytearray(2 << 20))
    plain = bytearray(6 << 20), "plain words"
    exec(compile(open("app{ending}").read(), "app{ending}", "exec"))
    child = [sys.executable, "-c", "kept = bytearray(9 << 20); {password} = '{secret}'"]
    subprocess.run(["sh", "-c", 'PG{password}={secret} "$@" --port 80; :', "sh", *child])
    subprocess.run([sys.argv[1], "--{password}", "{secret}"])
"""


@pytest.fixture
def shop(launch, compiled, tmp_path):
    def shop(password="password", slashes="://", ending=".cfg"):
        (tmp_path / f"app{ending}").write_text(f"POOL = '{SECRET}', bytearray(8 << 20)\n")
        code = SHOP.format(password=password, secret=SECRET, ending=ending)
        unrecorded = compiled("puppet.c", "-static")
        arguments = [f"--{password}={SECRET}", f"postgres{slashes}me:{SECRET}@db/shop", "--workers", "4"]
        running = launch(unrecorded, *arguments, code=code, cpu=True)
        running.tell("first tell_pid")
        running.hear()
        running.wait_for_ticks(3)
        return running.finish()

    return shop


def check_is_private_and_readable(capture):
    reports = reports_of(capture.path)
    assert showing(SECRET, reports) == set()
    assert showing("--password=*** postgres://me:***@db/shop --workers 4", reports) >= {"page", "pprof", "merged"}
    assert showing("plain words", reports) >= {"page", "baseline", "merged"}
    summary = capture.summary()
    commands = [process["command"] for process in summary["processes"]]
    assert any('PGpassword=*** "$@" --port 80' in command for command in commands)
    assert any(command.endswith("bytearray(9 << 20); password = '\\''***'\\'''") for command in commands)
    assert any("puppet --password ***) was not recorded" in warning for warning in summary["warnings"])
    assert row_at(capture, "app.py", 2)["source"] == 'first = dict(password="***", buffer=bytearray(4 << 20))'
    settings = row_at(capture, "app.cfg", 1)
    assert (settings["source"], settings["bytes"]) == (None, about(8 * MIB))


def test_no_secret_is_stored_or_shown(shop):
    run = shop()
    assert SECRET not in stored(run.path) + run.stderr
    check_is_private_and_readable(run)


@pytest.fixture
def older(shop):
    """A capture as a release that masked nothing wrote it."""
    path = shop("pxssword", "_//", ".pyw").path
    chunks = []
    for kind, payload in raw_chunks(path):
        for harmless, telling in (b"pxssword", b"password"), (b"_//", b"://"), (b"app.pyw", b"app.cfg"):
            payload = payload.replace(harmless, telling)
        chunks.append(capture_file.chunk(kind, payload))
    path.write_bytes(capture_file.HEADER + b"".join(chunks))
    assert stored(path).count(SECRET) >= 8
    return Capture(path)


def test_an_older_capture_is_masked_as_it_is_read(older):
    check_is_private_and_readable(older)
    code = "import heaptide, sys; c = heaptide.open(sys.argv[1]); print(c.command, [r.source for r in c.view().top()])"
    shown = output_of(sys.executable, "-c", code, older.path, env={"PYTHONPATH": ROOT / "python"})
    assert SECRET not in shown
    assert "--password=***" in shown and 'password="***"' in shown


def test_top_shows_no_secret_of_an_older_capture(older, tmp_path):
    with terminal.opened(tmp_path, columns=300) as window:
        window.run(HEAPTIDE, "top", older.path)
        window.wait_for(r"--password=\*\*\* ", r'password="\*\*\*"', "app.cfg:1")
        assert SECRET not in window.screen()


def test_no_secret_is_pushed(record):
    code = f"kept = dict(password='{SECRET}', buffer=bytearray(4 << 20))"
    with Mock(lambda *_: (200, {}, b"")) as server:
        url = server.url.replace("://", f"://me:{SECRET}@")
        run = record(f"--password={SECRET}", code=code, push=url)
    bodies = b"".join(request.body for request in server.requests).decode("latin-1")
    assert "app.py" in bodies
    assert SECRET not in bodies + stored(run.path) + run.stderr


@pytest.mark.parametrize("by", ["line", "process"])
def test_an_older_baseline_is_masked_and_still_matches(record, tmp_path, by):
    code = f"""
        kept = []
        kept.append(dict(pxssword="{SECRET}1", buffer=bytearray(4 << 20)))
        kept.append(dict(pxssword="{SECRET}2", buffer=bytearray(2 << 20)))
        kept.append(bytearray(5 << 20))
        exec(compile(open("app.pyw").read(), "app.pyw", "exec"))
    """

    def telling(text):
        return text.replace("pxssword", "password").replace("app.pyw", "app.cfg")

    for name in "app.pyw", "app.cfg":
        (tmp_path / name).write_text(f"POOL = '{SECRET}', bytearray(8 << 20)\n")
    old = record(f"--pxssword={SECRET}", code=code, level="exact")
    baseline = output_of(HEAPTIDE, "diff", old.path, "--by", by, "--save-baseline", "-")
    assert SECRET in baseline
    (tmp_path / "old").write_text(telling(baseline))
    new = record(f"--password={SECRET}-changed", code=telling(code), level="exact")
    shown = output_of(HEAPTIDE, "diff", tmp_path / "old", new.path, "--json")
    assert SECRET not in shown + output_of(HEAPTIDE, "diff", tmp_path / "old", record("true").path, "--json")
    assert [row for row in json.loads(shown)["rows"] if abs(row["change_bytes"]) > MIB / 8] == []


def test_reports_are_for_their_owner_alone(tmp_path):
    shutil.copy(ROOT / "tests" / "captures" / "version-1.heaptide", tmp_path / "a.heaptide")
    out = tmp_path / "out"
    for words in "report -o", "export --format pprof -o", "diff --save-baseline":
        out.unlink(missing_ok=True)
        for _ in "new", "replaced":
            output_of(HEAPTIDE, *words.split(), out, "-f", cwd=tmp_path, umask=0)
            assert out.stat().st_mode & 0o777 == 0o600
            out.chmod(0o644)


HIDDEN = """
    import subprocess, sys
    kept = bytearray(4 << 20), "own words"
    subprocess.run(["sh", "-c", f"{sys.executable} -uc 'kept = bytearray(9 << 20), \\"own words\\"' --plain; :"])
"""


def test_no_source_leaves_out_lines_and_the_code_of_python_c(record):
    run = record(code=HIDDEN, no_source=True)
    assert "own words" not in stored(run.path) + run.stderr
    assert run.summary()["processes"][-1]["command"].endswith(" -uc *** --plain")


def test_no_source_works_when_reporting(record):
    run = record(code=HIDDEN, cpu=True)
    assert showing("own words", reports_of(run.path)) >= {"page", "merged", "csv", "baseline of processes"}
    reports = reports_of(run.path, "--no-source")
    assert showing("own words", reports) == set()
    assert "-uc *** --plain" in reports["merged"]


@pytest.mark.parametrize("name", ["tool", "job.txt", "site_settings.py"])
def test_a_script_is_source_whatever_its_name(record, tmp_path, name):
    (tmp_path / name).write_text("kept = bytearray(4 << 20)\n")
    assert row_at(record(sys.executable, name), name, 1)["source"] == "kept = bytearray(4 << 20)"


def test_the_top_level_of_a_settings_module_gives_no_text(record, tmp_path):
    (tmp_path / "settings.py").write_text(f"POOL = '{SECRET}', bytearray(8 << 20)\n")
    run = record(code="import settings")
    assert row_at(run, "settings.py", 1)["bytes"] == about(8 * MIB)
    assert SECRET not in stored(run.path)


def test_a_failed_limit_in_pytest_shows_no_secret(tmp_path):
    (tmp_path / "app.cfg").write_text(f"POOL = '{SECRET}', bytearray(8 << 20)\n")
    (tmp_path / "test_a.py").write_text(
        "import pytest\n@pytest.mark.limit_memory('1 MB')\ndef test():\n"
        f"    kept = dict(password='{SECRET}', buffer=bytearray(4 << 20))\n"
        "    exec(compile(open('app.cfg').read(), 'app.cfg', 'exec'), {})\n"
    )
    env = {"PYTHONPATH": ROOT / "python", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    shown = execute(sys.executable, "-m", "pytest", "-p", "heaptide.pytest_plugin", cwd=tmp_path, env=env).stdout
    assert "app.cfg:1" in shown and "password='***'" in shown
    assert SECRET not in shown


LIBRARY = "def load():\n    return bytearray(8 << 20)\n"
EDIT = f"open('library.py', 'w').write('# one\\n# another line\\n' + {LIBRARY!r})"


@pytest.mark.parametrize("then", ["kept = library.load()", "os.wait() if os.fork() else library.load()"])
def test_a_file_that_changed_after_it_was_loaded_gives_no_text(record, tmp_path, then):
    (tmp_path / "library.py").write_text(LIBRARY)
    run = record(code=f"import library, os, time\nown = bytearray(4 << 20)\n{EDIT}\ntime.sleep(0.02)\n{then}")
    assert row_at(run, "library.py", 2, view="allocated")["source"] is None
    assert row_at(run, "app.py", 2, view="allocated")["source"] == "own = bytearray(4 << 20)"


def test_a_file_that_changed_before_heaptide_came_gives_no_text(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    code = f"import library, time\ntime.sleep(0.03)\n{EDIT}\nimport heaptide\nheaptide.start('a.heaptide')\n"
    (tmp_path / "app.py").write_text(code + "kept = library.load()\nown = bytearray(4 << 20)\nheaptide.stop()")
    output_of(sys.executable, "app.py", cwd=tmp_path, env={"PYTHONPATH": ROOT / "python"})
    assert row_at(Capture(tmp_path / "a.heaptide"), "library.py", 2)["source"] is None
    assert row_at(Capture(tmp_path / "a.heaptide"), "app.py", 7)["source"] == "own = bytearray(4 << 20)"


def test_a_worker_that_is_attached_to_has_the_code_that_its_parent_loaded(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    worker = "print('ready', os.getpid(), flush=True); input(); kept = library.load(), bytearray(4 << 20)"
    code = f"import library, os, time\ntime.sleep(0.03)\n{EDIT}\nif os.fork(): os.wait()\nelse: {worker}\n"
    (tmp_path / "app.py").write_text(code)
    with attaching.target_of(sys.executable, "app.py", f"--token={SECRET}", cwd=tmp_path) as target:
        target.pid = int(target.greeting.split()[1])
        with attaching.attached(target, tmp_path) as attachment:
            target.tell("go")
            run = attachment.finish()
    assert row_at(run, "library.py", 2)["source"] is None
    assert worker in row_at(run, "app.py", 5)["source"]
    assert SECRET not in stored(run.path)


def test_a_script_that_the_run_wrote_has_text_unless_two_versions_ran(launch):
    write = "printf 'same = bytearray(4 << 20)\\n%s = bytearray(8 << 20)\\n' $name >made.py"
    running = launch("sh", "-c", f"while read name; do {write}; {sys.executable} made.py; done")
    running.tell("one")
    running.wait_for(lambda summary: any(row["source"] == "one = bytearray(8 << 20)" for row in summary["top"]))
    running.tell("two")
    run = running.finish()
    assert row_at(run, "made.py", 1, view="allocated")["source"] == "same = bytearray(4 << 20)"
    assert row_at(run, "made.py", 2, view="allocated")["source"] is None


def test_a_c_file_that_changed_after_it_was_compiled_gives_no_text(record, tmp_path):
    code = "#include <stdlib.h>\nint main(void) { return !malloc(8 << 20); }\n"
    (tmp_path / "app.c").write_text(code)
    output_of(need("gcc"), "-g", "-fno-builtin", "app.c", cwd=tmp_path)
    assert "malloc(8 << 20)" in row_at(record("./a.out"), "app.c", 2)["source"]
    (tmp_path / "app.c").write_text("// one\n// another line\n" + code)
    assert row_at(record("./a.out"), "app.c", 2)["source"] is None
