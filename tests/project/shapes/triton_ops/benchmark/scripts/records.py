import csv
from pathlib import Path

HISTORY = Path(__file__).parent.parent / "data" / "history.csv"


def record(kernel, provider, n, ms):
    print(f"provider={provider:<8} n={n:>9} median {ms:.5f} ms")
    with HISTORY.open("a", newline="") as file:
        csv.writer(file).writerow([kernel, provider, n, ms])
