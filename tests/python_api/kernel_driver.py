"""Runs the cells in a JSON list on standard input in a real kernel, and prints the outputs of each as JSON."""

import json
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.blocking_client()
try:
    client.start_channels()
    client.wait_for_ready(timeout=100)
    outputs = []
    for cell in json.load(sys.stdin):
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, stop_on_error=False, timeout=100)
        outputs.append({message["msg_type"]: message["content"] for message in messages})
    json.dump(outputs, sys.stdout)
finally:
    client.stop_channels()
    manager.shutdown_kernel(now=True)
