"""Runs the cells in a JSON list on standard input in a real kernel, and prints the outputs of each as JSON.

A list among the cells is a command, in which {pid} stands for the kernel's. It runs from when it has written to its
standard error until the last cell has ended, and is then interrupted.
"""

import json
import signal
import subprocess
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.blocking_client()
commands = []
try:
    client.start_channels()
    client.wait_for_ready(timeout=100)
    outputs = []
    for cell in json.load(sys.stdin):
        if isinstance(cell, list):
            words = [word.format(pid=manager.provisioner.pid) for word in cell]
            commands.append(subprocess.Popen(words, stdout=sys.stderr, stderr=subprocess.PIPE))
            print(commands[-1].stderr.readline(), file=sys.stderr)
            continue
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, stop_on_error=False, timeout=100)
        outputs.append({message["msg_type"]: message["content"] for message in messages})
    json.dump(outputs, sys.stdout)
finally:
    for command in commands:
        command.send_signal(signal.SIGINT)
        command.communicate()
    client.stop_channels()
    manager.shutdown_kernel(now=True)
