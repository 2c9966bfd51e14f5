"""The symbolizer without a recorder, so that a test chooses the addresses and the moment of each lookup."""

import os
import random
import re
import shutil
import subprocess

import pytest

import binaries
import support
from binaries import addresses_of, tool
from support import Frame

plugin = binaries.plugin


@pytest.fixture(scope="session")
def symbolizer(compiled):
    root = support.ROOT / "src"
    sources = [source for folder in ("symbols", "privacy", "base") for source in sorted(root.glob(f"{folder}/*.c"))]
    return compiled("symbols_look_up.c", "-O0", f"-I{root}", *sources, "-ldw", "-lelf", "-lz", "-liberty", "-lm")


def parse_locations(line):
    return [Frame(function, file, int(number)) for function, file, number in re.findall(r"(.*?)\t(.*?)\t(\d+)\t", line)]


@pytest.fixture
def look_up(symbolizer):
    """For each address and each file in turn, a list of frames."""

    def look_up(addresses, *files, build_id="", under=()):
        arguments = [word for file in files for word in (file, build_id)]
        output = support.output_of(*under, symbolizer, *arguments, input="".join(f"{a:x}\n" for a in addresses))
        return [parse_locations(line) for line in output.split("\n")[:-1]]

    return look_up


def build_id_of(library):
    return "".join(re.findall(r"Build ID: (\w+)", tool("readelf", "-n", library, env={"LC_ALL": "C"})))


def test_symbols_are_shown_as_their_source_names_them(look_up, tmp_path):
    wide = "".join(f"N5outer7Type{number:03}E" for number in range(100))
    # Each type holds the one before it twice.
    explosive = "".join(f"S0_IS{number:X}_S{number:X}_E" for number in range(1, 16))
    shown = {
        "a.cold": "a",
        "b.isra.0.part.12.cold.1": "b",
        "c.constprop.0.lto_priv.3": "c",
        "d.llvm.1234567890": "d",
        "e.7": "e",
        "main.work.func1.2": "main.work.func1.2",
        "_ZN2ns4nameB5cxx11Ei.cold": "ns::name",
        "_Z3maxIiET_S0_S0_": "max<int>",
        "_ZZNK1A3runEPFviEENKUlvE_clEv": "A::run::{lambda()#1}::operator()",
        "_ZN2ns12_GLOBAL__N_11fEv": "ns::(anonymous namespace)::f",
        "_Z_not_mangled": "_Z_not_mangled",
        "_ZN4core3ptr13drop_in_place28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42": (
            "core::ptr::drop_in_place::{{closure}}"
        ),
        "_RNvNtCs1234_5crate6module4work": "crate::module::work",
        f"_Z4wideI{wide}Evv": f"wide<{', '.join(f'outer::Type{number:03}' for number in range(100))}>",
    }
    symbols = [*shown, f"_Z1fI1PIiiE{explosive}Evv"]
    assembly = "".join(f'.type "{name}", @function; "{name}": nop; .size "{name}", 1\n' for name in symbols)
    library = tmp_path / "names.so"
    tool("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", library, input=assembly + "nop\n")
    first = addresses_of("a.cold", library).start
    *found, (cut,), past_the_end = look_up(range(first, first + len(symbols) + 1), library)
    assert [frame.function for (frame,) in found] == list(shown.values())
    assert re.fullmatch(r"f<P<int, int>.{1000,2048}\.\.\.", cut.function)
    assert past_the_end == []


def test_libc_has_public_names_from_its_debug_package_but_no_lines(look_up):
    libc = os.path.realpath(tool("gcc", "-print-file-name=libc.so.6").strip())
    build_id = build_id_of(libc)
    if not os.path.exists(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"):
        support.lacking("libc6-dbg")
    addresses = [addresses_of(function, libc, "-D").start for function in ("strdup", "__libc_start_main")]
    for file in libc, "/gone/libc.so.6":
        strdup, start_up = look_up(addresses, file, build_id=build_id)
        assert strdup == [Frame("strdup", "", 0)]
        assert start_up == [Frame("__libc_start_main", "", 0)]


def test_discarded_code_does_not_lend_its_lines_to_code_at_low_addresses(look_up, plugin, tmp_path):
    (tmp_path / "unused.c").write_text("void unused(volatile int *p) {\n" + "++*p;\n" * 2000 + "}\n")
    flags = ["-ffunction-sections", "-Wl,--gc-sections"]
    tool("gcc", "-g", "-c", "-fvisibility=hidden", *flags, "unused.c", cwd=tmp_path)
    library = plugin(tmp_path / "unused.o", *flags)
    found = look_up(addresses_of("hidden", library), library)
    assert {frame.file for frames in found for frame in frames} == {str(support.PROGRAMS / "symbols_plugin.c")}


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_a_source_compiled_by_a_relative_path_gets_an_absolute_one(look_up, tmp_path, version):
    (tmp_path / "build").mkdir()
    source = shutil.copy(support.PROGRAMS / "symbols_plugin.c", tmp_path)
    tool("gcc", version, "-shared", "-fPIC", "./../symbols_plugin.c", "-o", "plugin.so", cwd=tmp_path / "build")
    library = tmp_path / "build" / "plugin.so"
    assert look_up(addresses_of("hidden", library)[:1], library)[0][0].file == os.path.realpath(source)


def test_only_a_regular_file_of_the_right_build_gives_names(look_up, plugin, tmp_path):
    library = plugin()
    address = addresses_of("hidden", library)[:1]
    os.mkfifo(tmp_path / "fifo")
    others = [tmp_path / "fifo", tmp_path, tmp_path / "missing", "/dev/zero", __file__]
    assert [bool(frames) for frames in look_up(address, library, *others)] == [True] + [False] * len(others)
    assert look_up(address, library, build_id="0123456789abcdef") == [[]]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize(
    ("fate", "names"),
    [("rm plugin.so", ["hidden"]), ("mv other.so plugin.so", ["hidden"]), ("cp other.so plugin.so", [])],
)
def test_names_come_from_the_contents_that_were_first_seen(symbolizer, plugin, tmp_path, fate, names, build_id):
    library = plugin(f"-Wl,--build-id={build_id}")
    plugin(f"-Wl,--build-id={build_id}", "-Dhidden=other", name="other.so")
    address = addresses_of("hidden", library).start
    with support.started(symbolizer, library, build_id_of(library), stdin=subprocess.PIPE) as process:
        support.wait_until(lambda: support.process_state(process.pid) == "S")
        tool(*fate.split(), cwd=tmp_path)
        output, _ = process.communicate(f"{address:x}\n", support.PATIENCE_S)
    assert (process.returncode, [frame.function for frame in parse_locations(output)]) == (0, names)


def test_a_file_truncated_between_lookups_does_no_harm(symbolizer, plugin):
    library = plugin()
    first, second = (addresses_of(function, library).start for function in ("plugin_entry", "hidden"))
    with support.started(symbolizer, library, "", stdin=subprocess.PIPE) as process:
        print(f"{first:x}", file=process.stdin, flush=True)
        process.stdout.readline()
        os.truncate(library, 0)
        output, _ = process.communicate(f"{second:x}\n", support.PATIENCE_S)
    assert parse_locations(output)[0][:2] == ("hidden", str(support.PROGRAMS / "symbols_plugin.c"))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_damaged_files_cause_no_crash_or_hang(look_up, compiled, tmp_path, compiler):
    program = compiled("symbols_names.cpp", "-O2", compiler=compiler)
    whole, chance = program.read_bytes(), random.Random(1)
    table = re.findall(r"\] \.(?:debug|sym|str|note)\S* +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", program))
    parts = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in table]
    parts += [range(64), range(len(whole) - 2048, len(whole))]
    files = [tmp_path / str(number) for number in range(400)]
    for file in files:
        damaged = bytearray(whole)
        for place in chance.choices(chance.choice(parts), k=chance.choice([1, 4, 40])):
            damaged[place] = chance.choice([0, 0x7F, 0xFF, chance.randrange(256)])
        file.write_bytes(damaged)
    addresses = [address for name in ("main", r"_ZNK4shop5Storecl\w+") for address in addresses_of(name, program)][::8]
    found = look_up(addresses, *files)
    assert 0 < found.count([]) < len(found) / 2


def test_more_modules_than_descriptors_all_have_names(look_up, plugin):
    library = plugin()
    found = look_up(addresses_of("hidden", library)[:1], *[library] * 200, under=["prlimit", "--nofile=24"])
    assert [frames[0].function for frames in found] == ["hidden"] * 200


def test_more_debug_information_than_memory_all_gives_lines(look_up, plugin, tmp_path):
    library = plugin("-gdwarf-4")
    (tmp_path / "padding").write_bytes(bytes(64 * support.MIB))
    tool("objcopy", f"--add-section=.debug_addr={tmp_path / 'padding'}", library)
    address = addresses_of("hidden", library)[:1]
    limited = look_up(address, *[library] * 8, under=["prlimit", f"--as={400 * support.MIB}"])
    read_again = look_up([*address, *address], *[library] * 5)
    assert all(frames[0].line for frames in limited + read_again)
