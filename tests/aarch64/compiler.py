"""Stands in for gcc and g++ in an emulated machine, where they would be slow, and has the cross compiler do the work.

In the machine: compiler.py gcc|g++ ARGUMENT...
Outside it:     compiler.py --serve PORT SYSROOT, where PORT.in and PORT.out are the pipes of the machine's serial port.
"""

import fcntl
import marshal
import os
import sys


def send(port, message):
    data = marshal.dumps(message)
    port.write(len(data).to_bytes(8) + data)
    port.flush()


def receive(port):
    return marshal.loads(port.read(int.from_bytes(port.read(8))))


def contents(paths):
    files = {}
    for path in filter(os.path.isfile, paths):
        with open(path, "rb") as file:
            files[os.path.abspath(path)] = file.read()
    return files


def write(files):
    for path, data in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb") as file:
            file.write(data)


def serve(name, sysroot):
    import subprocess

    # Only a machine's own folder is written to. All other files are here already.
    own = os.path.dirname(name) + "/"
    with open(f"{name}.out", "rb") as requests, open(f"{name}.in", "wb") as replies:
        while requests.peek():
            folder, (compiler, *arguments), files = receive(requests)
            write({path: data for path, data in files.items() if path.startswith(own)})
            output = os.path.join(folder, arguments[arguments.index("-o") + 1] if "-o" in arguments else "a.out")
            for needed in folder, os.path.dirname(output):
                os.makedirs(needed, exist_ok=True)
            command = [
                f"aarch64-linux-gnu-{compiler}",
                f"--sysroot={sysroot}",
                "-mbranch-protection=standard",
                *arguments,
            ]
            result = subprocess.run(command, cwd=folder, capture_output=True, check=False)
            send(replies, (result.returncode, result.stderr, contents([output])))


def ask(command):
    with open("/machine/compiler.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        port = os.open("/dev/vport0p1", os.O_RDWR)
        with open(port, "rb") as replies, open(port, "wb", closefd=False) as requests:
            send(requests, (os.getcwd(), command, contents(command)))
            status, messages, files = receive(replies)
    write(files)
    sys.stderr.buffer.write(messages)
    return status


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[2:]) if sys.argv[1] == "--serve" else ask(sys.argv[1:]))
