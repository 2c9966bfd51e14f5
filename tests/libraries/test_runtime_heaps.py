"""The heaps of Go and the JVM are rows of their own, by their resident pages."""

from support import MIB, need, output_of

GO = """
package main

// The C makes the program link libc, and so load the agent.

// #include <stdlib.h>
import "C"

var kept [][]byte

func main() {
	for range 96 {
		block := make([]byte, 1<<20)
		for i := range block {
			block[i] = 1
		}
		kept = append(kept, block)
	}
	C.exit(0)
}
"""

JAVA = """
public class Keep {
    static final byte[][] kept = new byte[384][];

    public static void main(String[] arguments) {
        for (int i = 0; i < kept.length; i++)
            java.util.Arrays.fill(kept[i] = new byte[256 << 10], (byte) 1);
    }
}
"""


def assert_leads(run, marker):
    __tracebackhide__ = True
    summary = run.summary(view="end")
    assert summary["top"][0]["function"] == marker
    assert 96 * MIB <= summary["top"][0]["bytes"] <= summary["peak_rss_bytes"]


def test_gos_heap_is_one_row(record, tmp_path):
    (tmp_path / "keep.go").write_text(GO)
    output_of(need("go"), "build", "keep.go", cwd=tmp_path, timeout=280)
    assert_leads(record(tmp_path / "keep"), "[Go's heap]")


def test_the_jvms_heap_is_one_row(record, tmp_path):
    (tmp_path / "Keep.java").write_text(JAVA)
    output_of(need("javac"), "Keep.java", cwd=tmp_path)
    assert_leads(record(need("java"), "-Xms2g", "-cp", tmp_path, "Keep"), "[the JVM's heap]")
