"""Parse and unparse standard-library modules: deep stacks, very many distinct ones."""

import argparse
import ast
import inspect
import sys
import typing

scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
sources = [inspect.getsource(module) for module in (argparse, inspect, typing)]
total = 0
for _ in range(int(6 * scale)):
    for source in sources:
        total += len(ast.unparse(ast.parse(source)))
print(total)
