"""Tools that start processes: joblib, tox and PyInstaller."""

from support import MIB, about, output_of


def test_joblibs_workers_are_under_the_line_that_started_them(record, current):
    code = """
        import numpy
        from joblib import Parallel, delayed

        def fan_out():
            draws = [numpy.random.default_rng(seed).choice for seed in range(8)]
            return Parallel(n_jobs=2)(delayed(draw)(12 << 20, 1 << 20, False, None, 0, False) for draw in draws)

        fan_out()
    """
    run = record(code=code, python=current)
    assert (run.summary()["top"][0]["function"], run.summary()["top"][0]["line"]) == ("fan_out", 6)
    assert "fan_out (starter)" in run.text()
    assert "<string>" not in run.text()
    # Each draw shuffles an array of 96 MiB, and keeps 8 MiB of it.
    assert run.owned("fan_out", "[new process]", "BatchedCalls.__call__", view="allocated") == about(832 * MIB, 8 * MIB)


def test_toxs_commands_are_recorded_and_see_the_environment_that_tox_made(record, current, tmp_path):
    (tmp_path / "tox.ini").write_text("[testenv]\nskip_install = true\ncommands = python job.py\n")
    (tmp_path / "job.py").write_text(
        "import os\n"
        "def load(): return bytearray(64 << 20)\n"
        "kept = load()\n"
        "print('ours:', [name for name in os.environ if name.startswith(('HEAPTIDE_', 'LD_PRELOAD'))])\n"
    )
    env = {"VIRTUALENV_NO_SEED": 1, "VIRTUALENV_OVERRIDE_APP_DATA": tmp_path / "data"}
    run = record(current, "-m", "tox", "--no-list-dependencies", env=env)
    assert "ours: []" in run.stdout
    assert run.summary()["top"][0]["function"] == "load"
    assert run.summary()["warnings"] == []


def test_pyinstaller_does_not_ship_the_agent(record, current, tmp_path):
    (tmp_path / "hello.py").write_text("print('hello')")
    record(current, "-m", "PyInstaller", "hello.py", env={"PYINSTALLER_CONFIG_DIR": tmp_path / "settings"})
    shipped = [path.name for path in (tmp_path / "dist").rglob("*")]
    assert any(name.startswith("libpython") for name in shipped)
    assert not any("heaptide" in name for name in shipped)
    assert output_of(tmp_path / "dist/hello/hello") == "hello\n"
