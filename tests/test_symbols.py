"""Native frames have their functions, files and lines, whoever compiled them and whatever became of the files."""

import contextlib
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import support
from support import Frame

SIZE = 1_000_000


def at(function, source, remark):
    """The frame of *function* at the line of *source* that ends in *remark*."""
    lines = (support.PROGRAMS / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"// {remark}")]
    return Frame(function, source, number)


def plugin_frames(entry="plugin_entry"):
    inner = [at(function, "symbols_plugin.c", function) for function in ("hidden", "outer", "inner")]
    return [at(entry, "symbols_plugin.c", "entry"), *inner]


def frames_holding(run, size=SIZE):
    """The one stack that ends with *size* bytes, its files without their folders."""
    (stack,) = [stack for stack in run.stacks(view="end", frames="all") if stack.bytes == size]
    return [frame._replace(file=os.path.basename(frame.file)) for frame in stack.frames]


def tool(name, *arguments, **options):
    return support.output_of(support.need(name), *arguments, **options)


def addresses_of(function, library, *options):
    start, size = re.search(rf"(\w+) (\w+) \w {function}\b", tool("nm", "-S", *options, library)).groups()
    return range(int(start, 16), int(start, 16) + int(size, 16))


def has_open(process, path):
    with contextlib.suppress(FileNotFoundError):
        return any(link.readlink() == path.resolve() for link in Path(f"/proc/{process.pid}/fd").iterdir())


def split_debug_file(library, debug_file):
    debug_file.parent.mkdir(exist_ok=True)
    tool("objcopy", "--only-keep-debug", library, debug_file)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", library)


@pytest.fixture
def plugin(compiled, tmp_path):
    """Build symbols_plugin.c, and return a copy in the test's folder."""

    def plugin(*flags, name="plugin.so", compiler=None):
        flags = ["-shared", "-fPIC", "-Wl,--build-id", *flags]
        shutil.copy(compiled("symbols_plugin.c", *flags, compiler=compiler), tmp_path / name)
        return tmp_path / name

    return plugin


@pytest.fixture
def host(record, compiled):
    """Record symbols_host.c, given its orders."""
    return lambda orders, **options: record(compiled("symbols_host.c"), *orders.split(), **options)


@pytest.fixture
def call_plugin(host):
    return lambda **options: host(f"load ./plugin.so call plugin_entry {SIZE}", **options)


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O0",
        "gcc -O2 -gdwarf-4 -ffunction-sections",
        "gcc -O2 -gdwarf-5 -gdwarf64",
        "gcc -O2 -gz=zlib",
        "gcc -O2 -gz=zlib-gnu",
        "gcc -O2 -flto",
        "clang -O2 -gdwarf-4",
        "clang -O2 -gdwarf-5 -ffunction-sections",
    ],
)
def test_c_frames_have_lines_and_inlined_calls(plugin, call_plugin, build):
    compiler, *flags = build.split()
    plugin(*flags, compiler=compiler)
    assert frames_holding(call_plugin())[-4:] == plugin_frames()


@pytest.mark.parametrize("build", ["g++ -O2", "g++ -O2 -flto -no-pie", "clang++ -O2"])
def test_cpp_names_are_qualified_and_have_no_parameters(record, compiled, build):
    compiler, *flags = build.split()
    source = "symbols_names.cpp"
    run = record(compiled(source, *flags, compiler=compiler))
    assert frames_holding(run)[-4:] == [
        at("main", source, "main"),
        at("shop::Store::Store", source, "constructor"),
        at("shop::Shelf<int>::stock", source, "stock"),
        at("(anonymous namespace)::Private::keep", source, "private"),
    ]
    *_, caller, closure = frames_holding(run, 2 * SIZE)
    assert caller == at("shop::Store::operator()", source, "operator")
    assert re.fullmatch(r"shop::Store::operator\(\)::[^:]+::operator\(\)", closure.function)


def test_rust_names_are_qualified_and_have_no_hashes(record, tmp_path):
    source = "symbols_names.rs"
    tool("rustc", "-O", "-g", "-Csymbol-mangling-version=v0", support.PROGRAMS / source, "-o", tmp_path / "names")
    frames = frames_holding(record(tmp_path / "names"))
    assert [frame for frame in frames if frame.file == source][-2:] == [
        at("symbols_names::shop::open::<symbols_names::shop::Shelf>", source, "open"),
        at("<symbols_names::shop::Shelf as symbols_names::shop::Stock>::stock", source, "stock"),
    ]
    assert [frame for frame in frames if re.search(r"^_[RZ]|[0-9a-f]{16}", frame.function)] == []


def test_without_debug_information_a_frame_has_its_function_and_library(plugin, call_plugin):
    plugin("-g0")
    assert frames_holding(call_plugin())[-2:] == [Frame(name, "plugin.so", None) for name in ("plugin_entry", "hidden")]


def test_without_a_symbol_a_frame_has_its_library_and_offset(plugin, call_plugin):
    library = plugin("-O0")
    addresses = addresses_of("hidden", library)
    tool("strip", library)
    *_, exported, hidden = frames_holding(call_plugin())
    assert exported == Frame("plugin_entry", "plugin.so", None)
    assert hidden.file == "plugin.so"
    assert int(hidden.function, 16) in addresses


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["plugin.debug", ".debug/plugin.so"])
def test_a_linked_debug_file_is_used(plugin, call_plugin, tmp_path, place, build_id):
    split_debug_file(plugin(f"-Wl,--build-id={build_id}"), tmp_path / place)
    assert frames_holding(call_plugin())[-4:] == plugin_frames()


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_the_debug_file_of_another_build_is_not_used(plugin, call_plugin, tmp_path, build_id):
    split_debug_file(plugin(f"-Wl,--build-id={build_id}"), tmp_path / "plugin.debug")
    plugin(f"-Wl,--build-id={build_id}", "-DENTRY=other_entry", name="plugin.debug")
    assert frames_holding(call_plugin())[-2] == Frame("plugin_entry", "plugin.so", None)


def test_what_dwz_moved_to_a_shared_file_is_found(plugin, call_plugin, tmp_path):
    tool("dwz", "-m", "common.debug", plugin("-O2"), plugin("-O2", name="twin.so"), cwd=tmp_path)
    assert frames_holding(call_plugin())[-4:] == plugin_frames()

    (tmp_path / "common.debug").unlink()
    os.mkfifo(tmp_path / "common.debug")
    assert "plugin_entry" in [frame.function for frame in frames_holding(call_plugin())]


@pytest.mark.parametrize("fate", ["rm plugin.so", "mv other.so plugin.so"])
def test_a_library_keeps_its_names_when_it_is_deleted_or_replaced(heaptide, compiled, plugin, tmp_path, fate):
    library = plugin()
    plugin("-DENTRY=other_entry", name="other.so")
    orders = f"load ./plugin.so call plugin_entry {SIZE} wait call plugin_entry {SIZE}".split()
    command = [heaptide, "run", "-o", "run.heaptide", compiled("symbols_host.c"), *orders]
    with support.started(*command, cwd=tmp_path, stdin=subprocess.PIPE) as recorder:
        support.wait_until(lambda: has_open(recorder, library))
        tool(*fate.split(), cwd=tmp_path)
        recorder.communicate("\n", support.PATIENCE_S)
    assert frames_holding(support.Capture(tmp_path / "run.heaptide"), 2 * SIZE)[-4:] == plugin_frames()


def test_a_library_never_gets_the_names_of_its_replacement(plugin, host):
    plugin()
    plugin("-DENTRY=other_entry", name="other.so")
    run = host(f"load ./plugin.so rename other.so plugin.so call plugin_entry {SIZE}")
    assert "other_entry" not in [frame.function for frame in frames_holding(run)]


def test_a_library_loaded_by_a_relative_path_is_found_after_chdir(plugin, host):
    plugin()
    assert frames_holding(host(f"load ./plugin.so chdir / call plugin_entry {SIZE}"))[-4:] == plugin_frames()


def test_plugins_loaded_at_one_address_in_turn_keep_their_own_names(plugin, host, level):
    plugin("-DENTRY=entry_a", name="a.so")
    plugin("-DENTRY=entry_b", name="b.so")
    sizes = {"a": SIZE, "b": 2 * SIZE}
    # The heap grows and the agent sets itself up before the first plugin is placed.
    turns = [("a", 3 * SIZE), *sizes.items()]
    orders = " ".join(f"load ./{name}.so call entry_{name} {size} unload" for name, size in turns)
    run = host(orders, level=level, env={"MALLOC_MMAP_MAX_": 0})
    assert len(set(run.stdout.split()[-2:])) == 1
    assert frames_holding(run, 4 * SIZE)[-4:] == plugin_frames("entry_a")
    assert frames_holding(run, 2 * SIZE)[-4:] == plugin_frames("entry_b")


def test_a_capture_has_its_names_after_the_binaries_are_gone(plugin, call_plugin):
    library = plugin()
    run = call_plugin()
    library.unlink()
    assert frames_holding(run)[-4:] == plugin_frames()


def test_source_lines_are_stored_unless_that_is_declined(plugin, call_plugin):
    plugin()
    for no_source in False, True:
        summary = support.output_of(support.HEAPTIDE, "summary", call_plugin(no_source=no_source).path)
        assert "symbols_plugin.c" in summary
        assert ("kept = malloc(size)" in summary) != no_source


# The tests below drive the symbolizer without a recorder, to choose the addresses and the moment of each lookup.


@pytest.fixture(scope="session")
def symbolizer(compiled):
    root = support.ROOT / "src"
    sources = [*sorted(root.glob("symbols/*.c")), *(root / "base" / name for name in ("file.c", "map.c", "memory.c"))]
    return compiled("symbols_look_up.c", "-O0", f"-I{root}", *sources, "-ldw", "-lelf", "-lz", "-liberty")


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
        support.wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().split()[2] == "S")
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


@pytest.mark.parametrize("native", [False, True])
def test_the_interpreters_own_frames_get_lines_only_when_native_frames_are_asked_for(record, native):
    run = record(code="kept = bytearray(1 << 22)", python=support.need_python("3.13"), native=native)
    frames = [frame for stack in run.stacks(frames="all") for frame in stack.frames if frame.function == "Py_RunMain"]
    assert {frame.line is not None for frame in frames} == {native}
