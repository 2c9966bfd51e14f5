"""tools/check-layers, on small trees of C files."""

import subprocess
from pathlib import Path

TOOL = Path(__file__).parent.parent / "tools" / "check-layers"


def problems_in(root, sources):
    for name, text in sources.items():
        source, output = root / "src" / name, root / "build/CMakeFiles/all.dir/src" / f"{name}.o"
        for path in source, output:
            path.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        if name.endswith(".c"):
            subprocess.run(["cc", "-c", "-I", root / "src", source, "-o", output], check=True)
    result = subprocess.run([TOOL, root, root / "build"], capture_output=True, text=True, check=False)
    assert result.returncode == bool(result.stderr)
    return result.stderr.splitlines()


def calling(name, callee):
    return f"void {callee}(void); void {name}(void) {{ {callee}(); }}"


def ring(length):
    return {f"profile/m{i}.c": calling(f"ht_m{i}", f"ht_m{(i + 1) % length}") for i in range(length)}


def test_an_include_of_a_higher_folder_fails(tmp_path):
    sources = {"report/a.h": "", "profile/b.h": "", "profile/c.c": '#include "report/a.h"\n#include "profile/b.h"'}
    assert problems_in(tmp_path, sources) == ["profile/c.c may not depend on report/a.h, but includes it"]


def test_a_symbol_of_a_higher_layer_fails_unless_it_is_an_upcall(tmp_path):
    sources = {
        "agent/core/a.c": calling("ht_a", "ht_b"),
        "agent/hooks/b.c": calling("ht_b", "ht_c") + "void ht_upcall_b(void) {}",
        "agent/count/c.c": calling("ht_c", "ht_upcall_b"),
    }
    assert problems_in(tmp_path, sources) == ["agent/core/a.c may not depend on agent/hooks/b.c, but uses ht_b"]


def test_a_cycle_may_have_three_files_but_not_four(tmp_path):
    assert problems_in(tmp_path / "three", ring(3)) == []
    problems = problems_in(tmp_path / "four", ring(4))
    assert problems[:2] == ["4 files are in one cycle:", "  profile/m0.c -> profile/m1.c: uses ht_m1"]
