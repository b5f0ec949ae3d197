"""Times the commands that use a model, as whole processes, against another checkout of kseq2seq.

    python benchmarks/commands.py RUN PAIRS --against ../older-checkout

The two take turns, and each figure is the least of its rounds. Both must be able to open RUN.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

import kseq2seq as ks


def start(checkout, *arguments, **options):
    command = [sys.executable, "-m", "kseq2seq", *map(str, arguments)]
    return subprocess.Popen(command, cwd=checkout, stderr=subprocess.PIPE, text=True, **options)


def peak_megabytes(process):
    """Waits for the process to end."""
    _, status, usage = os.wait4(process.pid, 0)
    assert os.WIFSIGNALED(status) or not status, process.stderr.read()
    return usage.ru_maxrss / 1024


def time_command(checkout, name, *arguments):
    began = time.perf_counter()
    memory = peak_megabytes(start(checkout, *arguments, stdout=subprocess.DEVNULL))
    return {f"{name}, s": time.perf_counter() - began, f"{name}, MB": memory}


def time_search(checkout, run, one, many):
    """Without the memory, and without the time that a process takes for its first line."""
    times = {}
    for name, flags in (("search", []), ("fast search", ["--fast"])):
        first, whole = (
            time_command(checkout, "", "translate", run, file, "--no-memory", *flags)[", s"]
            for file in (one, many)
        )
        times[f"{name}, ms a line"] = 1000 * (whole - first) / many.read_bytes().count(b"\n")
    return times


def time_server(checkout, run, sources):
    began = time.perf_counter()
    server = start(checkout, "serve", run, "--port=0")
    address = next(filter(None, (re.search(r"http\S+:predict", line) for line in server.stderr)))[0]

    def ask(texts):
        body, sent = json.dumps({"instances": texts}).encode(), time.perf_counter()
        urlopen(Request(address, body, {"Content-Type": "application/json"})).read()
        return time.perf_counter() - sent

    ask(sources[:1])
    ready = time.perf_counter() - began
    short = median(ask([source]) for source in sources[:30])
    with ThreadPoolExecutor(8) as clients:
        list(clients.map(ask, [sources[at : at + 20] for at in range(0, len(sources), 20)]))
    server.terminate()
    memory = peak_megabytes(server)
    return {"serve, ready, s": ready, "serve, a request, ms": 1000 * short, "serve, MB": memory}


def write_rows(file, pairs):
    """A tagged source's tags become the third column."""
    rows = ((*source.partition("\t"), target) for source, target in pairs)
    file.write_text("".join(f"{text}\t{to}{tab}{tags}\n" for text, tab, tags, to in rows), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("pairs", help="1,000 pairs that the model has not trained on")
    parser.add_argument("--against", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--lines", type=Path, help="some thousands of sources, to time the search")
    args = parser.parse_args()
    run, pairs = args.run.resolve(), ks.read_table(args.pairs)[:1000]
    checkouts, results = [args.against, Path(__file__).parents[1]], [[], []]
    with tempfile.TemporaryDirectory() as name:
        one, blanks, table, out = (Path(name, x) for x in ("1.txt", "a.tsv", "b.tsv", "out.tsv"))
        one.write_text(pairs.sources[0] + "\n", "utf-8")
        write_rows(blanks, [*pairs[-20:], *((source, "") for source in pairs.sources[:300])])
        write_rows(table, pairs)
        time_command(checkouts[1], "caching", "translate", run, one, "--fast")
        for _ in range(args.rounds):
            for checkout, rounds in zip(checkouts, results, strict=True):
                out.unlink(missing_ok=True)
                rounds.append(
                    time_command(checkout, "translate", "translate", run, one)
                    | time_command(checkout, "fill", "fill", run, blanks, "--no-swap", "--out", out)
                    | time_command(checkout, "evaluate", "evaluate", run, table)
                    | time_server(checkout, run, pairs.sources)
                    | (time_search(checkout, run, one, args.lines.resolve()) if args.lines else {})
                )
    for name in results[0][0]:
        other, ours = (min(each[name] for each in rounds) for rounds in results)
        print(f"{name:24}{other:9.2f}{ours:9.2f}{ours / other:7.2f}")


if __name__ == "__main__":
    main()
