"""Encode and decode a nested document: many small objects made from C code."""

import json
import sys

scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
orders = [
    {
        "id": i,
        "customer": f"customer-{i % 977}",
        "lines": [{"sku": f"sku-{i}-{j}", "price": i * 0.37 + j, "qty": j} for j in range(5)],
    }
    for i in range(5000)
]
total = 0
for _ in range(int(16 * scale)):
    total += len(json.loads(json.dumps(orders)))
print(total)
