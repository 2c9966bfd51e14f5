"""The wheel, the sdist and the git URL, and the command that they put on PATH."""

import os
import re
import signal
import tarfile
import zipfile

import pytest

import support
import terminal
from support import MIB

PANDAS_SCRIPT = """
import pandas

table = pandas.DataFrame({"number": range(1_000_000)})
long = pandas.concat([table] * 16, ignore_index=True)
"""


@pytest.fixture(params=["script", "module"])
def command(request, installed):
    return [installed.heaptide] if request.param == "script" else [installed.python, "-m", "heaptide"]


def assert_profiles_pandas(environment, folder):
    (folder / "app.py").write_text(PANDAS_SCRIPT)
    outcome = support.execute(environment.heaptide, "run", "-o", "out", environment.python, "app.py", cwd=folder)
    assert outcome.status == 0, outcome.stderr
    assert re.search(r"12\d MiB .* app.py:5 .* pandas.concat", outcome.stderr), outcome.stderr
    assert support.Capture(folder / "out").summary()["top"][0]["bytes"] == support.about(128_000_000, MIB)


def needed_by(library):
    return set(re.findall(r"(?:NEEDED|R(?:UN)?PATH) +(\S+)", support.output_of(support.need("objdump"), "-p", library)))


def test_the_wheel_profiles_a_pandas_script(installed, tmp_path):
    assert_profiles_pandas(installed, tmp_path)


def test_the_git_url_profiles_a_pandas_script(new_environment, tmp_path):
    support.need("git")
    # Without optimisation it builds in half the time.
    unoptimised = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    assert_profiles_pandas(new_environment(tmp_path / "venv", f"git+file://{support.ROOT}", env=unoptimised), tmp_path)


def test_one_wheel_is_for_every_python_and_needs_no_other(wheel):
    assert re.fullmatch(rf"heaptide-[\d.]+-py3-none-manylinux_2_\d+_{os.uname().machine}.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        assert b"Requires-Dist" not in archive.read(metadata)
        assert "heaptide/py.typed" in archive.namelist()


def test_the_wheel_takes_only_libc_and_zlib_from_the_system(installed):
    package = installed.packages / "heaptide"
    of_libc = r"lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d|ld-linux.*"
    assert all(re.fullmatch(of_libc, name) for name in needed_by(package / "lib/libheaptide.so"))
    for program in package / "bin/heaptide", package / "lib/libheaptide-reader.so":
        for name, path in re.findall(r"(\S+) => (\S+)", support.output_of("ldd", program)):
            assert "heaptide.libs" in path or re.fullmatch(rf"{of_libc}|libz\.so\.1", name)


def test_only_the_command_needs_ncurses(installed):
    package = installed.packages / "heaptide"
    assert any("ncurses" in name for name in needed_by(package / "bin/heaptide"))
    assert not any(re.search("curses|tinfo", name) for name in needed_by(package / "lib/libheaptide-reader.so"))


def test_top_finds_the_system_s_terminfo(installed, tmp_path):
    """The wheel's ncurses would look in a folder of the machine that built it, and for subfolders of other names."""
    trace = [support.need("strace"), "-o", "trace", "-e", "trace=%file"]
    with terminal.opened(tmp_path) as opened:
        opened.run(*trace, installed.heaptide, "top", support.ROOT / "tests/captures/version-1.heaptide")
        opened.wait_for("100% .* total", "█")
        opened.press("q")
        assert opened.wait_for_status() == 0
    (path,) = set(re.findall(r'open\w*\(.*"(.*/screen-256color)".* = \d', (tmp_path / "trace").read_text()))
    assert re.match("/(etc|lib|usr)/", path)


def test_the_wheel_writes_the_page(installed, tmp_path):
    capture = support.ROOT / "tests/captures/version-1.heaptide"
    support.output_of(installed.heaptide, "report", capture, "-o", tmp_path / "wheel.html")
    support.output_of(support.HEAPTIDE, "report", capture, "-o", tmp_path / "checkout.html")
    assert (tmp_path / "wheel.html").read_text() == (tmp_path / "checkout.html").read_text()


def test_each_bundled_library_has_its_notice(installed):
    notice = next(installed.packages.glob("heaptide-*.dist-info/licenses/**/NOTICE.txt"))
    bundled = [library.name.partition("-")[0] for library in (installed.packages / "heaptide.libs").iterdir()]
    assert "libdw" in bundled
    assert [name for name in bundled if name not in notice.read_text()] == []
    assert all(notice.with_name(name).exists() for name in re.findall(r"[\w.-]+\.txt", notice.read_text()))


def test_the_licence_expression_covers_what_is_bundled(installed):
    licences = {"libdw": "LGPL-3.0-or-later", "libelf": "LGPL-3.0-or-later", "libzstd": "BSD-3-Clause"}
    licences |= {
        "libbz2": "bzip2-1.0.6",
        "liblzma": "0BSD",
        "libncursesw": "X11",
        "libtinfo": "X11",
        "libtinfow": "X11",
    }
    bundled = [library.name.partition("-")[0] for library in (installed.packages / "heaptide.libs").iterdir()]
    metadata = next(installed.packages.glob("heaptide-*.dist-info/METADATA")).read_text()
    expression = re.search("^License-Expression: (.*)", metadata, re.MULTILINE)[1]
    assert {"MIT", *(licences[name] for name in bundled)} <= set(expression.split(" AND "))


def test_the_header_and_the_version_are_the_command_s(installed):
    folder, version = installed.output_of("import heaptide as h; print(h.get_include(), h.__version__)").split()
    assert (installed.prefix / folder / "heaptide.h").read_text() == (support.ROOT / "include/heaptide.h").read_text()
    assert installed.run(installed.heaptide, "--version").stdout == f"heaptide {version}\n"


def test_the_sdist_has_sources_and_nothing_built(dist):
    """The wheel that the other tests use was built from it."""
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    assert "src/reader/reader.c" in names
    assert [name for name in names if name.startswith(("build/", "tests/")) or name.endswith((".pyc", ".so"))] == []


def test_missing_system_packages_are_named_in_one_message(dist, tools_python, tmp_path):
    build = [tools_python, "-m", "pip", "wheel", "--no-build-isolation", "--no-cache-dir", next(dist.glob("*.tar.gz"))]
    outcome = support.execute(*build, cwd=tmp_path, env={"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""})
    assert outcome.status != 0
    assert outcome.stderr.count("CMake Error") == 1
    assert re.search(r"apt-get install .*libdw-dev .*libiberty-dev", outcome.stderr)


@pytest.mark.parametrize("target", [["app.py"], ["-m", "app"]])
def test_a_script_runs_with_the_python_of_the_environment(installed, command, target):
    installed.write("app.py", "import sys; print(sys.prefix)")
    assert installed.run(*command, "run", *target).stdout == f"{installed.prefix}\n"


def test_an_environment_made_for_the_command_alone_is_not_used_for_scripts(wheel, new_environment, tmp_path):
    tool = new_environment(tmp_path / "tool", wheel)
    (tool.prefix / "pipx_metadata.json").touch()
    (tmp_path / "app.py").write_text("import sys; print(sys.prefix)")
    assert support.output_of(tool.heaptide, "run", "app.py", cwd=tmp_path) != f"{tool.prefix}\n"


@pytest.mark.parametrize("locale", [[], ["LC_CTYPE=C"], ["LC_CTYPE=C.UTF-8"]])
def test_the_program_gets_the_environment_that_was_given(installed, command, locale):
    given = ["ODD=\udcff", *locale]
    lines = installed.run("env", "-i", *given, *command, "run", "/usr/bin/env", errors="surrogateescape").stdout.split()
    assert [line for line in lines if not line.startswith(("LD_PRELOAD=", "HEAPTIDE_RECORDER="))] == given


def test_the_program_ignores_only_the_signals_that_were_ignored(installed, command):
    show = ["grep", "^Sig[IB]", "/proc/self/status"]
    assert installed.run("nohup", *command, "run", *show).stdout == installed.run("nohup", *show).stdout != ""


def test_the_command_ends_as_its_program_did(installed, command):
    assert installed.run(*command, "run", "sh", "-c", "exit 3").status == 3
    assert installed.run(*command, "run", "sh", "-c", "kill $$").status == -signal.SIGTERM


def test_the_command_imports_next_to_nothing(installed):
    imports = installed.run(installed.python, "-X", "importtime", "-m", "heaptide", "--version").stderr
    assert "heaptide._files" in imports
    assert not re.search(r"\b(ctypes|typing|enum)$", imports, re.MULTILINE)
