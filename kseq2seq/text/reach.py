"""The check of each text rule against the training pairs: could a perfect model obey it?

A rule changes what a model reads, or writes a part of the output in the model's place. That helps
with language, but it may make another task impossible. If "03/03/2021" passes through as a number,
no model can turn it into "2021-03-03".
"""

from collections.abc import Callable, Sequence

from kseq2seq.text.habits import FEW, RULES, Habits
from kseq2seq.text.patterns import COMMON, canonical
from kseq2seq.text.pipeline import END, PLACEHOLDERS, Pipeline, Rules, Segment, joined

_CHECKED_PAIRS = 500

_SHARE_OF_NAMES = 0.2
"""The bar for the rule on names. A model could not spell a rare name even if it were to see it."""


def without_harmful_rules(
    habits: Habits, pairs: Sequence[tuple[str, str]], make_rules: Callable[[Habits], Rules]
) -> tuple[Habits, dict[str, float]]:
    """The habits without each rule that puts more than a few targets out of reach.

    The second result has those rules, each with the share of the targets that it would rule out.
    Two rules may rule out the same target, and then dropping either alone gains nothing. So the
    search begins without any rule, and takes them back one by one.
    """
    distinct = [*dict(pairs).items()]
    sample = distinct[:: 1 + len(distinct) // _CHECKED_PAIRS]

    def count_without(rules: Sequence[str]) -> int:
        return count_out_of_reach(Pipeline(make_rules(habits.without(rules))), sample)

    def are_few(count: int, share: float = FEW) -> bool:
        return count <= share * len(sample) or count < min(COMMON, len(sample) / 2)

    if are_few(count_without([])):
        return habits, {}
    dropped, harm = [*RULES], dict[str, float]()
    before = count_without(dropped)
    for rule in RULES:
        others = [other for other in dropped if other != rule]
        changes_nothing = habits.without(others) == habits.without(dropped)
        after = before if changes_nothing else count_without(others)
        # The rule on names hides numbers too, and a model could rewrite those if it saw them.
        is_lenient = rule == "names" and "numbers" not in (*harm, *habits.rewritten)
        if are_few(after - before, _SHARE_OF_NAMES if is_lenient else FEW):
            dropped, before = others, after
        else:
            harm[rule] = (after - before) / len(sample)
    return habits.without(dropped), harm


def count_out_of_reach(pipeline: Pipeline, pairs: Sequence[tuple[str, str]]) -> int:
    """How many of these pairs, whose sources differ, even a perfect model would get wrong.

    Either no output gives the target, or the model reads two sources alike that need two outputs.
    """
    outputs_for: dict[tuple[str, ...], list[str]] = {}
    count = 0
    for source, target in pairs:
        segments = pipeline.segments(source)
        needed = _needed_outputs(pipeline, segments, canonical(target))
        read = tuple(segment.text for segment in segments)
        count += needed is None or outputs_for.setdefault(read, needed) != needed
    return count


def _needed_outputs(pipeline: Pipeline, segments: list[Segment], target: str) -> list[str] | None:
    """What the model must write for each segment that it reads, if anything gives the target."""
    read = [segment for segment in segments if segment.text]
    # Each protected span must be in the target. The model writes a placeholder in its place.
    hidden = [(span, n % len(PLACEHOLDERS)) for s in read for n, span in enumerate(s.originals)]
    for span, number in sorted(hidden, key=lambda each: -len(each[0])):
        if canonical(span) not in target:
            return None
        target = target.replace(canonical(span), PLACEHOLDERS[number], 1)

    # So must each gap, in its order. The outputs are what lies between the gaps.
    frame = canonical(joined(segments, [END if segment.text else "" for segment in segments]))
    first_gap, *gaps = frame.split(END)
    outputs, rest = [], target.removeprefix(first_gap)
    for gap in gaps[:-1]:
        output, _, rest = rest.partition(gap) if gap else (rest[:1], "", rest[1:])
        outputs.append(output)
    outputs += [rest.removesuffix(gap) for gap in gaps[-1:]]

    # The rules then give each output a case. They also take the stop off the output of a source
    # that had none, but that leaves a twin of the target, and touches under a tenth of the pairs.
    bare = (segment._replace(originals=(), has_added_stop=False) for segment in read)
    restored = map(pipeline.restore, bare, outputs)
    result = first_gap + "".join(output + gap for output, gap in zip(restored, gaps, strict=True))
    return outputs if all(outputs) and result == target else None
