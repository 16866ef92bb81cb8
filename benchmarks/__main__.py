"""Print the benchmarks as Markdown tables: `python -m benchmarks [topic ...]`.

The topic `networks` needs the extra `deep`, and runs only if it is named.
"""

import importlib
import sys

from benchmarks.measure import Row, yardstick

TOPICS = (
    "kernels",
    "radiomics",
    "commands",
    "cells",
    "interfaces",
    "jobs",
    "inputs",
    "maps",
    "evaluation",
    "models",
    "dashboard",
    "far",
    "years",
)
TOPICS_AT_SCALE = ("scale", "tiles", "lookalikes")


def table_line(row: Row) -> str:
    bounds = {"≥": row.at_least, "≤": row.at_most}
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)
    value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
    return f"| {row.name} | {value} {row.unit} | {target}{'' if row.met else ' **missed**'} | {row.detail} |"


if __name__ == "__main__":
    print(f"Yardstick: {yardstick() / 1e6:.1f} Mpx/s")
    for topic in sys.argv[1:] or TOPICS + TOPICS_AT_SCALE:
        print(f"\n### {topic.capitalize()}\n\n| What | Measured | Target | Detail |\n|---|--:|---|---|")
        for row in importlib.import_module(f"benchmarks.{topic}").rows():
            print(table_line(row), flush=True)
