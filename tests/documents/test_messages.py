"""Catalogues, XLIFF, subtitles and interlinear text: each text is written rightly, or is left."""

import math
import re

import pytest
from stand_in import StandIn, filled, filled_text
from toys import ROOT

import kseq2seq as ks
from kseq2seq.text.habits import Habits
from kseq2seq.text.pipeline import Pipeline
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.rules import rules_for


@pytest.fixture
def copied(write):
    return lambda name: write(name, (ROOT / "tests" / "inputs" / name).read_bytes())


def counts(path, model):
    return ks.fill(model, path, path.with_name(f"new-{path.name}"), verbose=False)


@pytest.mark.parametrize("name", ["format_codes.po", "formats.po"])
def test_no_part_of_a_format_code_reaches_the_model(copied, name):
    model, habits = StandIn(str), Habits(unit="sentence", scripts=("LATIN", "HANGUL"), symbols="%")
    assert counts(copied(name), model)["left"] == 0
    pipeline = Pipeline(rules_for(habits, Placeholders("", "[0-9]", [], "NFC")))
    for source in model.asked:
        [segment] = pipeline.segments(source)
        assert segment.originals == re.findall(r"%[!-~]+", source)


@pytest.mark.parametrize(
    ("source", "output", "is_written"),
    [
        ("%zu of %s", "%zu von %s", True),
        ("%zu of %s", "%s: %zu", False),
        ("%1$s of %2$s, {a} or %(b)s", "%(b)s, {a}: %2$s %1$s", True),
        ("Press %c", "Drücke c", False),
        ("Open", "Öffne {filename}", False),
        ("Open {a}", "Öffne {a} {a}", False),
        ("Open {a}", "Öffne {a}}", False),
        ("Go <b>on</b>", "</b>Weiter<b>", False),
        ("{n, plural, other {cups}}", "{n, plural, other {cups}}", False),
        ("Open %s", [("Open %s", math.nan)], False),
        ("%s: 42", [("%s: 42", math.nan)], True),
    ],
)
@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("a.po", 'msgid "{}"\nmsgstr ""\n'),
        ("a.tsv", "source\ttarget\n{}\t\n"),
        (
            "a.xlf",
            "<xliff><file><trans-unit><source><![CDATA[{}]]></source></trans-unit></file></xliff>",
        ),
    ],
)
def test_an_output_has_its_sources_codes_and_is_no_copy(
    write, name, document, source, output, is_written
):
    path = write(name, document.format(source))
    assert counts(path, StandIn({source: output})) == {"filled": is_written, "left": not is_written}


def test_what_looks_like_codes_is_text_where_the_pairs_rewrite_it(write):
    pairs = "".join(f"{word}s\t{word}<n><pl>\n" for word in ("cat", "dog", "ant", "bee", "cow"))
    assert counts(write("a.tsv", f"{pairs}hens\t\n"), StandIn({"hens": "hen<n><pl>"}))["filled"]


def test_a_format_string_gains_no_percent_sign(write):
    entries = '#, c-format\nmsgid "a half"\nmsgstr ""\n\nmsgid "b half"\nmsgstr ""\n'
    text = filled_text(write("a.po", entries), StandIn(lambda _: "50% done"))
    assert re.findall('msgstr "(.*)"', text) == ["", "50% done"]


@pytest.mark.parametrize(
    ("name", "count"), [("icu.po", 2), ("icu_english.po", 1), ("icu_plural.xlf", 2)]
)
def test_a_message_with_choices_is_left(copied, name, count):
    assert counts(copied(name), StandIn(str)) == {"filled": 0, "left": count}


def test_a_translators_text_stays_even_when_the_machines_is_renewed(copied, write):
    draft = '\n#, fuzzy\nmsgid "pot"\nmsgstr "Topf"\n'
    first = filled(write("a.po", copied("half_plural.po").read_text() + draft))
    assert filled(first, StandIn(str.title)).read_bytes() == first.read_bytes()
    renewed = filled_text(first, StandIn(str.title), renew=True)
    assert re.findall(r'msgstr\S* "(.+)"', renewed) == ["Tasse", "Cups", "Topf"]
    path = copied("human_targets.xlf")
    assert filled(path, renew=True).read_bytes() == path.read_bytes()


def test_the_mark_stands_where_other_tools_look_for_it(copied):
    text = filled_text(copied("two_flag_lines.po"), StandIn(str))
    assert "# machine: msgstr 0.50\n#, c-format\n#, fuzzy, no-wrap\nmsgid" in text
    assert '<trans-unit id="1" approved="no">' in filled_text(copied("approved_empty.xlf"))


def test_a_targets_code_is_matched_by_its_id(copied):
    [target] = ks.read_table(copied("code_by_id.xlf")).targets
    assert target == "Votre colis arrive à {{town}} aujourd'hui."


@pytest.mark.parametrize(("languages", "code"), [(["ko", "pt_BR"], "pt-BR"), (None, "und")])
def test_xliff_2_gets_the_language_that_it_requires(copied, languages, code):
    text = filled_text(copied("no_trglang.xlf"), StandIn(languages=languages))
    assert f'srcLang="ko" trgLang="{code}">' in text


def test_absurd_sizes_are_refused(write):
    header = 'msgid ""\nmsgstr "Plural-Forms: nplurals=2000000000; plural=0;\\n"\n\n'
    with pytest.raises(ValueError, match="a.po .*nplurals=2000000000, and the limit is 20"):
        filled(write("a.po", f'{header}msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""\n'))
    with pytest.raises(ValueError, match="a.srt, line 3: a subtitle has over 2,000 characters"):
        filled(write("a.srt", f"1\n00:00:01,000 --> 00:00:02,000\na{' ' * 90_000}b\n"))


@pytest.mark.parametrize(
    ("name", "count", "sources"),
    [
        ("space_line.vtt", 5, {"나는 배가 고파요", "오늘은 날씨가 좋아요", "문을 닫아 주세요."}),
        ("korean_cues.vtt", 4, {"나는 고양이를 좋아해.", "도와줘!", "나는 학생이야."}),
        ("minus_speakers.srt", 2, {"어디 가니?", "집에 가."}),
    ],
)
def test_every_line_of_a_cue_is_translated(copied, name, count, sources):
    path, model = copied(name), StandIn(lambda _: "Done.")
    text = filled_text(path, model)
    assert ({*model.asked}, text.count("Done.")) == (sources, count)
    assert not re.search("[가-힣]", text)
    assert re.findall(".*-->.*", text) == re.findall(".*-->.*", path.read_text("utf-8"))


def test_webvtt_is_escaped_but_for_its_own_tags(copied, write):
    text = filled_text(copied("less_than.vtt"), StandIn(lambda _: "salt & pepper < 5"))
    assert text.endswith("\nsalt &amp; pepper &lt; 5\n")
    path = write("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Al>a &amp; <i>b</i> &lt;u&gt;!\n")
    assert (
        filled(path, StandIn({"a & <i>b</i> <u>!": "a & <i>b</i> <u>!"})).read_bytes()
        == path.read_bytes()
    )


def test_toolbox_is_read_by_column_in_characters_or_in_bytes(copied, write):
    assert list(ks.read_table(copied("shifted_glosses.sfm"))) == [
        *[("mikat", "dog-PL"), ("tolu", "sleep")],
        *[("-", "-"), ("sa", "3SG"), ("nepa", "1SG for"), ("kasi", "build")],
    ]
    path = write("a.txt", "\\tx ñeñe  sa .\n\\ge 1SG for 3SG\n")
    assert list(ks.read_table(path)) == [("ñeñe", "1SG for"), ("sa", "3SG")]


def test_a_gloss_stands_under_its_word_and_a_narrow_column_is_widened(copied):
    model = StandIn({"mikat": "dog-PL", "tolunda": "fall asleep-PST", "ve": "here"})
    assert filled_text(copied("aligned_toolbox.txt"), model).splitlines()[3:6] == [
        "\\tx mikat     tolunda         ve",
        "\\mb mika -t   tolun -da       ve",
        "\\ge dog-PL    fall.asleep-PST here",
    ]


def test_glosses_under_an_unknown_marker_are_not_glossed_again(copied):
    with pytest.raises(ValueError, match=r"its markers are \\ref \\tx \\mb \\gl \\ft. Rename"):
        filled(copied("gl_marker.sfm"))


def test_only_an_empty_mark_approves_a_line_of_glosses(write):
    text = "\\t a\n\\g one\n\\machine wrong\n\n\\t b\n\\g two\n\\machine\n"
    assert list(ks.read_table(write("a.txt", text))) == [("b", "two")]
