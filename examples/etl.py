"""A nightly sales job: load customers and orders, join them, and report revenue by region.

Like many such jobs it holds every stage in memory at once. `make demo` shows what each one costs.
"""

import csv
import json
import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

Record = dict[str, Any]

CUSTOMER_COUNT = 40_000
ORDER_COUNT = 70_000
REGIONS = ("Africa", "Americas", "Asia", "Europe", "Oceania")


def write_sample_customers(path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["customer", "name", "email", "address", "region"])
        for number in range(CUSTOMER_COUNT):
            name, email, address = f"Customer {number}", f"buyer{number}@example.com", f"{number % 300} Harbour Road"
            writer.writerow([f"C{number}", name, email, address, REGIONS[number % len(REGIONS)]])


def write_sample_orders(path: Path) -> None:
    rng = random.Random(1)
    catalogue = [{"sku": f"SKU-{number}", "cents": rng.randrange(300, 20_000)} for number in range(500)]
    with path.open("w") as file:
        for number in range(ORDER_COUNT):
            items = rng.choices(catalogue, k=1 + number % 3)
            order = {"order": number, "customer": f"C{rng.randrange(CUSTOMER_COUNT)}", "items": items}
            file.write(json.dumps(order) + "\n")


def load_customers(path: Path) -> dict[str, Record]:
    with path.open(newline="") as file:
        return {row["customer"]: row for row in csv.DictReader(file)}


def load_orders(path: Path) -> list[Record]:
    with path.open() as file:
        return [json.loads(line) for line in file]


def join(orders: list[Record], customers: dict[str, Record]) -> list[Record]:
    return [order | customers[order["customer"]] for order in orders]


def render_receipts(sales: list[Record]) -> list[str]:
    return ["Order {order} for {name} <{email}>, {address}: {items}".format_map(sale) for sale in sales]


def revenue_by_region(sales: list[Record]) -> Counter[str]:
    cents: Counter[str] = Counter()
    for sale in sales:
        cents[sale["region"]] += sum(item["cents"] for item in sale["items"])
    return cents


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        customers_file, orders_file = Path(folder, "customers.csv"), Path(folder, "orders.jsonl")
        write_sample_customers(customers_file)
        write_sample_orders(orders_file)
        customers = load_customers(customers_file)
        orders = load_orders(orders_file)
    sales = join(orders, customers)
    receipts = render_receipts(sales)
    print(f"{len(receipts):,} receipts for {len(customers):,} customers")
    for region, cents in revenue_by_region(sales).most_common():
        print(f"  {region:<10}{cents / 100:>14,.2f}")


if __name__ == "__main__":
    main()
