"""Who may write to the recorder and read its capture, and what it believes of a ledger."""

import pytest

from support import MIB, about, limited

# The words of the variable are those of struct ht_settings.
SETTINGS = """
    import os

    SOCKET_ID, TOKEN = 1, (2, 3)
    words = os.environ["HEAPTIDE_RECORDER"].split(".")
"""


@pytest.mark.parametrize("umask", [0, 0o022])
def test_a_capture_is_for_its_owner_alone(replay, umask):
    assert replay(popen={"umask": umask}).path.stat().st_mode & 0o777 == 0o600


def test_a_capture_that_replaces_a_public_file_is_private_too(record, tmp_path):
    old = tmp_path / "run-1.heaptide"
    old.touch()
    old.chmod(0o644)
    run = record("true", force=True)
    assert (run.path, old.stat().st_mode & 0o777) == (old, 0o600)


@pytest.mark.parametrize(("flips", "accepted"), [((0, 0), True), ((1, 0), False), ((0, 1 << 63), False)])
def test_a_ledger_is_accepted_only_with_the_runs_token(record, compiled, flips, accepted):
    code = f"""{SETTINGS}
    import subprocess, sys

    for index, flip in zip(TOKEN, {flips}):
        words[index] = format(int(words[index], 16) ^ flip, "x")
    sys.exit(subprocess.call([sys.argv[1], "child_hold"], env=os.environ | dict(HEAPTIDE_RECORDER=".".join(words))))
    """
    run = record(compiled("children.c"), code=code, status=3)
    assert run.owned("child_hold", view="allocated") == (8 * MIB if accepted else 0)


def test_each_run_has_a_token_of_its_own_even_with_a_seed(record):
    code = f"{SETTINGS}\n    print(*(words[index] for index in TOKEN))"
    assert len({word for _ in range(2) for word in record(code=code, seed=1).stdout.split()}) == 4


def test_callers_that_say_nothing_or_nonsense_do_not_hold_up_the_recorder(record, compiled):
    code = f"""{SETTINGS}
    import socket, subprocess, sys

    callers = []
    for message in [None, b"x", bytes(48), bytes(5000)] * 10:
        callers.append(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        callers[-1].connect("\\0heaptide-" + words[SOCKET_ID])
        if message:
            try:
                socket.send_fds(callers[-1], [message], [0])
            except OSError:
                pass
    sys.exit(subprocess.call([sys.argv[1], "child_hold"]))
    """
    run = record(compiled("children.c"), code=code, status=3)
    assert run.endings() == [(3, None), (3, None)]
    assert run.owned("child_hold", view="allocated") == 8 * MIB


@pytest.mark.parametrize("seed", range(4))
def test_a_child_that_scribbles_on_its_ledger_spoils_only_its_own_figures(record, level, seed):
    code = f"""
        import ctypes, os, random

        def scribble():
            line = next(line for line in open("/proc/self/maps") if "heaptide-ledger" in line)
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            noise = random.Random({seed}).randbytes(end - start)
            ctypes.memmove(start, noise, end - start)

        def make():
            return bytes(8 << 20)

        if os.fork() == 0:
            scribble()
            os.kill(os.getpid(), 9)
        os.wait()
        kept = make()
    """
    run = record(code=code, level=level, under=limited(core=0))
    summary = run.summary()
    assert summary["complete"]
    assert run.owned("make", pid=summary["processes"][0]["pid"], view="end") == about(8 * MIB)
