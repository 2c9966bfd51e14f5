"""Group, merge and format with pandas: large native buffers beside Python strings."""

import sys

import numpy as np
import pandas as pd

scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
rng = np.random.default_rng(1)
total = 0
for _ in range(int(3 * scale)):
    rows = 400_000
    sales = pd.DataFrame({"shop": rng.integers(0, 5000, rows), "amount": rng.random(rows)})
    sales["label"] = "shop-" + sales["shop"].astype(str)
    means = sales.groupby("label")["amount"].mean().rename("mean").reset_index()
    total += len(sales.merge(means, on="label").sort_values("amount"))
print(total)
