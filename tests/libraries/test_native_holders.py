"""Snapshots lead from Python's objects to the memory behind them in C++ and Rust, and see Rust programs' blocks."""

import pytest

import support
from snapshots import held_by, objects
from support import KIB, MIB


def test_a_table_holds_its_buffers_and_a_slice_its_whole_array(record, current):
    code = """
        import numpy, polars, pyarrow
        TABLE = pyarrow.table({"a": pyarrow.repeat(7, 4 << 20)})
        SLICE = pyarrow.repeat(7, 2 << 20).slice(0, 10)
        FRAME = polars.DataFrame({"x": polars.int_range(6 << 20, eager=True)})
        WRAPPED = pyarrow.array(numpy.arange(3 << 20))
    """
    end = objects(record(code=code, python=current, objects=True).path, view="end")
    held = [held_by(end, name) / MIB for name in ("TABLE", "SLICE", "FRAME", "WRAPPED")]
    assert held == pytest.approx([32, 16, 48, 24], abs=0.1)
    assert end["lost_bytes"] < 16 * KIB


def test_rust_loses_what_it_forgets_and_holds_what_is_in_a_static(record, tmp_path):
    source = """
        use std::{collections::HashMap, hint::black_box, rc::Rc, cell::RefCell, sync::{Arc, Mutex}};
        static CACHE: Mutex<Option<HashMap<u32, Arc<Vec<u8>>>>> = Mutex::new(None);
        struct Node(RefCell<Option<Rc<Node>>>);
        fn main() {
            *CACHE.lock().unwrap() = Some((0..1024).map(|i| (i, Arc::new(vec![1; 8192]))).collect());
            for _ in 0..100 {
                std::mem::forget(black_box(vec![1u8; 1000]));
                let node = black_box(Rc::new(Node(RefCell::new(None))));
                *node.0.borrow_mut() = Some(node.clone());
            }
        }
    """
    (tmp_path / "cache.rs").write_text(source)
    support.output_of(support.need("rustc"), "-O", "-g", "cache.rs", cwd=tmp_path)
    end = objects(record(tmp_path / "cache", objects=True).path, view="end")
    assert held_by(end, "global `cache::CACHE`") == pytest.approx(8 * MIB, rel=0.02)
    assert end["lost_bytes"] == 100 * (1000 + 32)


def test_kept_losses_hold_their_graphs(record):
    """Debian's torch is built for the CPU alone, and its Python has its heap below 4 GiB, among the small numbers."""
    if support.execute("/usr/bin/python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").status:
        support.lacking("python3-torch")
    code = """
        import ctypes
        sbrk = ctypes.CDLL(None).sbrk
        sbrk.argtypes, sbrk.restype = [ctypes.c_long], ctypes.c_long
        sbrk(max(0x3D00_0000 - sbrk(0), 0))  # To where a float32 of 0.03 or more, before a zero, looks like a pointer.
        import torch
        torch.set_num_threads(1)
        first, second, last = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.nn.Linear(8, 1)
        inputs = torch.randn(32768, 8)
        history = []
        def forward():
            return last(torch.relu(second(torch.relu(first(inputs))))).mean()
        for _ in range(20):
            forward().backward()
            history.append(forward())
    """
    end = objects(record(code=code, python="/usr/bin/python3", objects=True).path, view="end")
    [history] = [row for row in end["holders"] if row["path"] == "history[*]"]
    assert history["bytes"] == pytest.approx(40 * MIB, rel=0.02)
    assert (history["types"][0]["type"], history["lines"][0]["function"]) == ("torch.Tensor", "forward")


def test_a_suspended_greenlets_locals_are_not_lost(record, current):
    code = """
        import greenlet
        def work():
            kept = [bytes(8 << 20)]
            main.switch()
        main, worker = greenlet.getcurrent(), greenlet.greenlet(work)
        worker.switch()
    """
    end = objects(record(code=code, python=current, objects=True).path, view="end")
    assert end["bytes"] > 8 * MIB
    assert end["lost_bytes"] < 16 * KIB
