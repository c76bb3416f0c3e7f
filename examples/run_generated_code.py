"""Runs code that a model wrote, with no network, and fetches the file that it makes."""

from pathlib import Path

from vercel.sandbox import sync as sdk

DATA = "month,sales\nJan,120\nFeb,180\nMar,260\n"

# Stands for a model's answer to "draw sales.csv as chart.svg".
CODE = """
import csv

rows = list(csv.DictReader(open("sales.csv")))
with open("chart.svg", "w") as chart:
    chart.write('<svg xmlns="http://www.w3.org/2000/svg" width="320" height="90">')
    for i, row in enumerate(rows):
        chart.write(f'<text y="{30 * i + 16}">{row["month"]}</text>')
        chart.write(f'<rect x="40" y="{30 * i}" width="{row["sales"]}" height="20"/>')
    chart.write("</svg>")
print(f"Drew {len(rows)} bars")
"""

# Leaving the block deletes the sandbox.
with sdk.create_sandbox(network_policy=sdk.NetworkPolicy.deny_all(), persistent=False) as sandbox:
    sandbox.fs.write_text("sales.csv", DATA)
    sandbox.fs.write_text("main.py", CODE)
    sandbox.run_process("python3", ["main.py"], kill_after=120, check=True)

    saved = Path("chart.svg").absolute()
    saved.write_bytes(sandbox.fs.read_bytes("chart.svg"))
    print(f"Saved {saved}")
