"""What `cmake --install` gives a C or C++ project."""

import re

import pytest

import support
from support import Capture, execute, need, output_of

# The functions that the library stands in for, and the one by which it lets AddressSanitizer load second.
INTERPOSED = """
    malloc calloc realloc reallocarray free free_sized free_aligned_sized memalign aligned_alloc posix_memalign valloc
    pvalloc mmap mmap64 munmap mremap mprotect dlclose pthread_create pthread_setname_np prctl _exit _Exit
    wait wait3 wait4 waitpid waitid thrd_create clone __asan_default_options __gmon_start__
    execve execveat fexecve execv execvp execvpe execl execle execlp posix_spawn posix_spawnp pidfd_spawn pidfd_spawnp
    system popen shmat shmdt connect accept4 __sigsetjmp siglongjmp longjmp _longjmp __longjmp_chk sigaction signal
"""
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


@pytest.fixture(scope="module")
def prefix(heaptide, tmp_path_factory):
    """An installed tree that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    for component in "runtime", "development":
        output_of("cmake", "--install", support.BUILD, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved")


def pkg_config(prefix, *options):
    return output_of(
        need("pkg-config"), *options, "heaptide", env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    ).split()


@pytest.fixture(scope="module")
def c_example(prefix):
    flags = [*pkg_config(prefix, "--cflags", "--libs"), f"-Wl,-rpath,{prefix}/lib"]
    output_of(
        "cc", "-g", *STRICT, prefix / "share/heaptide/examples/c/status.c", *flags, "-o", prefix.parent / "status"
    )
    return prefix.parent / "status"


def test_the_c_example_builds_with_pkg_config(c_example):
    figures, stack = output_of(c_example).split("\n\n")[:2]
    assert figures == "52428800 bytes in 100 blocks"
    assert re.match(r"52428800 bytes from\nopen_sessions \(.*status.c:\d+\)\nmain \(", stack)


def test_the_installed_command_and_library_find_each_other(prefix, c_example, tmp_path):
    launched, by_itself = Capture(tmp_path / "launched.heaptide"), Capture(tmp_path / "by-itself.heaptide")
    output_of(prefix / "bin/heaptide", "run", "-o", launched.path, c_example)
    output_of(c_example, env={"HEAPTIDE_OUTPUT": by_itself.path})
    assert launched.owned("open_sessions") == by_itself.owned("open_sessions") == 52428800


def test_the_cpp_example_builds_with_find_package(prefix, tmp_path):
    source = prefix / "share/heaptide/examples/cpp"
    output_of("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", env={"CXX": need("g++")})
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "budget") == "the prices took 8000000 bytes\n"


def test_both_package_files_know_the_version(heaptide, prefix, tmp_path):
    version = output_of(heaptide, "--version").split()[-1]
    assert pkg_config(prefix, "--modversion") == [version]
    (tmp_path / "CMakeLists.txt").write_text("project(newer NONE)\nfind_package(heaptide 99 REQUIRED)\n")
    outcome = execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert outcome.status != 0
    assert f"version: {version}" in outcome.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_is_standard_c_and_cpp(prefix, compiler, language, standard):
    command = [need(compiler), "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", f"-I{prefix}/include", "-"]
    assert execute(*command, input="#include <heaptide.h>\n#include <heaptide.h>\n") == ("", "", 0)


def exported_by(library):
    return set(output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())


def test_the_library_exports_its_header_and_what_it_interposes(prefix):
    exported = exported_by(prefix / "lib/libheaptide.so")
    declared = re.findall(
        r"^HEAPTIDE_API .*?(heaptide_\w+)\(", (prefix / "include/heaptide.h").read_text(), re.MULTILINE
    )
    assert "heaptide_start" in declared
    assert exported >= set(declared)
    assert {name for name in exported if not name.startswith("heaptide_")} == set(INTERPOSED.split())


def test_the_reader_library_exports_only_heaptides_names(prefix):
    assert {name.partition("_")[0] for name in exported_by(prefix / "lib/libheaptide-reader.so")} == {"heaptide"}


def test_the_manual_shows_the_examples_that_are_tested():
    manual = (support.ROOT / "docs/library.md").read_text()
    files = "c/status.c", "cpp/budget.cpp", "cpp/CMakeLists.txt", "rust/src/main.rs"
    examples = "".join((support.ROOT / "examples" / file).read_text() for file in files)
    excerpts = re.findall(r"^```(?:c|cpp|cmake|rust)\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    assert excerpts
    assert [excerpt for excerpt in excerpts if excerpt not in examples] == []
