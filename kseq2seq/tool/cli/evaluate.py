"""`kseq2seq evaluate` and `score`."""

import json
import os
from argparse import Namespace
from pathlib import Path

from kseq2seq.pairs.corpus import check_tags
from kseq2seq.pairs.ids import checked_ids
from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.cli.printing import beside_baselines, note, print_table
from kseq2seq.tool.cli.reading import read_pairs
from kseq2seq.tool.reports import evaluation
from kseq2seq.tool.reports.scoring import direction_notice


def evaluate(args: Namespace) -> None:
    corpus, options = read_pairs(args.pairs, args), search_options(args)
    options |= {"outputs": args.outputs, "report": args.report, "tokenize": args.tokenize}
    name = " + ".join(Path(os.path.abspath(path)).name for path in args.model_paths)
    report = evaluation.evaluate(translator_for(args), corpus, name=name, **options)
    if args.json:
        print(json.dumps(report))
        return
    rows = {name: report[name] for name in ("pairs", "sources")}
    if report["scored"] == "tokens":
        rows["scored"] = "over tokens: a word counts each time that it occurs"
    for name in report["metrics"]:
        signature = report["signatures"][name]
        interval = "95%: {:.1f} to {:.1f}".format(*report["intervals"][name])
        rivals = {rival: scores[name] for rival, scores in report["baselines"].items() if scores}
        rows[name] = f"{beside_baselines(report[name], rivals)}  {interval}  {signature}"
        if name == report["leading metric"]:
            for part, scores in report["parts"].items():
                shown = beside_baselines(
                    scores["model"], {rival: scores[rival] for rival in rivals}
                )
                rows[f"  {part} ({scores['size']:,})"] = shown
    print_table(rows | {"perplexity": f"{report['perplexity']:.2f}"})
    note(*report["notices"])


def score(args: Namespace) -> None:
    corpus, model = read_pairs(args.pairs, args), translator_for(args)
    check_tags(corpus, model.source_tokenizer.has_tags)
    checked_ids(model.source_tokenizer, corpus.sources, corpus)
    note(*corpus.notes, direction_notice(model, corpus))
    for result in model.score(corpus.sources, corpus.targets):
        print(f"{result.log_prob:.4f}")
