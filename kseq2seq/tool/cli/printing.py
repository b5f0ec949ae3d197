"""How the commands print notes and tables."""

import sys
from typing import Any


def note(*notices: str | None) -> None:
    for notice in filter(None, notices):
        notice = notice.replace("`max_length`", "--max-length")
        print(f"kseq2seq: note: {notice}", file=sys.stderr)


def print_table(rows: dict[str, Any]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:{width}}  {value:{',' if isinstance(value, int) else ''}}")


def beside_baselines(score: float, rivals: dict[str, float]) -> str:
    return "  ".join([f"{score:<6.2f}", *(f"{name} {x:<6.2f}" for name, x in rivals.items())])
