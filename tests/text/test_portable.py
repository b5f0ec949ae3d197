"""What `check_portable` accepts, Python, TensorFlow and the browser match alike."""

import random
import re

import pytest
from javascript import node
from toys import ROOT

from kseq2seq.export import graph_text
from kseq2seq.text.pipeline import rewrite
from kseq2seq.text.portable import check_portable

USUAL = [
    *(r":[a-z_]+:", r":\w+:", r"\[\[.*?\]\]", "<3", r"\{\{.+?}}", "{name}", r"@[^ \t\n]+"),
    *(r"\b(?:\d{1,3}\.){3}\d{1,3}\b", "(가|나)+호", r"[-+]?\d[\w.-]*", "(a{10}){100}", "[^-]b"),
    re.escape("# -&~\n^$[1]{2}_가"),
]


def test_each_pattern_that_once_broke_an_export_is_refused():
    for pattern in (ROOT / "tests/inputs/protect_patterns.txt").read_text("utf-8").splitlines():
        with pytest.raises(ValueError, match="would not match alike"):
            check_portable(pattern)


@pytest.mark.parametrize(
    ("remedy", "patterns"),
    {
        "the character itself": [r"\_a", r"\가", r"\u00e9", r"(a)\1", r"\101"],
        "Between brackets": ["[[:upper:]]", r"[^\S\n]", "[]a]", r"[\b]", "[a&&b]", "[a"],
        "both its numbers": ["a{,3}b", "a{01}"],
        r"for \\s": [r"a\s", r"\S+"],  # RE2's \s lacks the vertical tab.
        "Leave out": ["a$", "^a", r"a\Z"],
        "look-around": ["(?=a)b", "(?i)a", "(?P<a>b)", "a++", "(?>a)"],
        "no regular expression": ["(", "a)", "[z-a]", "a{2,1}", "a{99999999999}"],
        "must match at least one": ["", "a*", "a|", r"\b", r"a?\B"],
        "a group that can be empty": ["(a*)+b", "b(|a)?", r"a(?:\b)*"],
        "over 1,000": ["a{1001}", "(a{1,40}b){30}"],
    }.items(),
)
def test_a_refusal_gives_the_remedy(remedy, patterns):
    for pattern in patterns:
        with pytest.raises(ValueError, match=f"`pattern`.*{remedy}"):
            check_portable(pattern)


def accepted_patterns(count):
    """Random patterns, from pieces of which many are read differently."""
    listed = r"""
        a a b 1 _ é 가 🐱 . . - , : & ~ ^ $ [ [ [^ ] ] ] { } ( ( (?: ) ) ) | | * + ? ? (a|ab) (b|)
        \d \D \w \W \s \S \b \B \n \v \xe9 \. \- \] \{ \\ \_ \é \/ \A \1 a-é [:alpha:]
        {2} {0} {1,} {0,2} {,2} {01}"""
    pieces = [*listed.split(), " ", "\\ ", "\n", "\\\n"]
    draw, patterns = random.Random(0), set()
    while len(patterns) < count:
        pattern = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
        pattern = draw.choice(["%s", "%s", "[%s]", "(%s)+", "a(?:%s)??b?"]) % pattern
        try:
            check_portable(pattern)
        except ValueError:
            continue
        patterns.add(pattern)
    return sorted(patterns)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_what_is_accepted_matches_alike_in_the_three_engines():
    for pattern in USUAL:
        check_portable(pattern)
    characters, draw = "aaabb11_é가🐱.-,:&~^$[]{}\\/ \n\r\v\xa0\u2028٣ſ", random.Random(0)
    texts = ["".join(draw.choices(characters, k=draw.randint(1, 30))) for _ in range(20)]
    texts += ["aab abab a{,2} a{01} :a_b: [[가]] {{a}} {name} <3 @é\vb 1.22.3.4 나가호 -1.5\n"]
    rules = [[[pattern, r"<\0>"]] for pattern in USUAL + accepted_patterns(500)]
    script = "(m, rules, texts) => rules.map((each) => texts.map((t) => m.rewrite(each, t)))"
    for each, in_browser in zip(rules, node("patterns.js", script, rules, texts), strict=True):
        in_tensorflow = [text.decode() for text in graph_text.rewrite(each, texts).numpy()]
        assert [rewrite(each, text) for text in texts] == in_tensorflow == in_browser, each
