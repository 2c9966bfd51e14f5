"""Reads the snapshots of captures and of running processes."""

import json

from support import HEAPTIDE, as_options, output_of


def objects(source, **select):
    """What `heaptide objects --json` says of a capture's path, or of a process id."""
    return json.loads(output_of(HEAPTIDE, "objects", source, "--json", *as_options(select)))


def held_by(snapshot, *words):
    """The bytes of the holders whose paths have all these words."""
    return sum(row["bytes"] for row in snapshot["holders"] if all(word in row["path"] for word in words))


def losses(run):
    """The capture's warnings of snapshots that were skipped."""
    return [warning for warning in run.summary()["warnings"] if "snapshot" in warning]
