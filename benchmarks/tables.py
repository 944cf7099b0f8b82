"""Reading a table must take linear time and flat memory."""

import sys

from benchmarks import generate
from benchmarks.data import WORK
from benchmarks.measure import run, table

READ = """
import sys
from pathlib import Path
from crosslens.records import Entry, SourceOptions
from crosslens.sources.listing import list_source
from crosslens.sources.request import ListRequest
request = ListRequest(options=SourceOptions(images=sys.argv[2]), collection=Path(), cache=Path())
print(sum(isinstance(found, Entry) for found in list_source(sys.argv[1], request)))
"""


def main():
    folder, rows = generate.tiny_files(100_000), []
    for count in (100_000, 1_000_000):
        with (WORK / "table.csv").open("w") as file:
            file.write("id,image,title,keywords,price,sold\n")
            for n in range(count):
                image = f"{n % 100_000 // 1000}/{n % 100_000}.png"
                file.write(
                    f'{n},{image},Blue shirt no {n},"men, tops",{n % 9973 / 100},{2000 + n % 25}-03-{n % 28 + 1:02}\n'
                )
        took, memory, _, output = run(sys.executable, "-c", READ, WORK / "table.csv", folder)
        rows.append([f"{int(output):,}", f"{took:.1f} s", f"{memory:.0f} MB"])
    table("Reading a generated CSV and finding its images", ["Rows", "Time", "Memory"], rows)
