"""What does not change a text's meaning does not change its translation."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import PLAINEST, animals, tiny_model

import kseq2seq as ks

SENTENCES = st.sampled_from(animals(50, seed=4).sources)
EMOJI = st.sampled_from(["🐱", "❤️", "👍🏽", "👨‍👩‍👧", "🇰🇷", "ㅠㅠ", "^^"])
AMOUNTS = st.from_regex(r"\A-?[$₩]?[1-9][0-9]{0,2}(,[0-9]{3})?(\.[0-9])?(~[1-9])?%?\Z")
NAMES = st.sampled_from(["O'Brien", "Jean-Luc", "AT&T", "a.org", "my_report.pdf", "韓國", "🐱"])
FORMATS = st.sampled_from(["%s", "%1$s", "%(who)s", "{name}", "{{user.name}}"])


@given(SENTENCES, st.sampled_from("\u200e\u200b\xad\ufeff\u2060\u200d"), st.integers(0, 20))
def test_an_invisible_mark_changes_nothing(namer, text, mark, place):
    clean, marked = namer.translate([text, text[:place] + mark + text[place:]])
    assert marked == clean


@given(SENTENCES, EMOJI, st.sampled_from(["{0} {1}", "{1} {0}", "{1}{0}{1}"]))
def test_an_emoji_at_an_end_stays_there(namer, text, emoji, frame):
    clean, decorated = namer.translate([text, frame.format(text, emoji)])
    assert decorated == frame.format(clean, emoji)


@given(SENTENCES, st.sampled_from([str.upper, str.title, lambda text: text.removesuffix(".")]))
def test_the_case_and_a_missing_stop_are_the_outputs_too(namer, text, disturb):
    clean, disturbed = namer.translate([text, disturb(text)])
    assert disturbed == disturb(clean)


@given(AMOUNTS | NAMES | FORMATS)
def test_what_the_model_cannot_read_comes_through_in_its_place(namer, item):
    assert namer.translate(f"the {item} sees the bana.") == f"anabx sees {item}."


@given(SENTENCES)
def test_a_closing_tag_follows_its_opening_one(namer, text):
    tagged = re.sub(r"the (\w+)", r"the <b>\1</b>", text, count=1)
    assert re.findall("<.*?>", namer.translate(tagged)) == ["<b>", "</b>"]


@given(
    st.lists(
        st.tuples(SENTENCES, st.sampled_from([" ", "\n", "\n\n", " 🐱 "])), min_size=2, max_size=4
    )
)
def test_each_sentence_is_translated_and_the_gaps_stay(namer, parts):
    sentences, gaps = zip(*parts, strict=True)

    def paragraph(texts):
        return "".join(text + gap for text, gap in zip(texts, gaps, strict=True)).strip()

    whole, *alone = namer.translate([paragraph(sentences), *sentences])
    assert whole == paragraph(alone)


@pytest.fixture(scope="module")
def speller():
    """It has counted its pairs and learned nothing, so what it writes is arbitrary."""
    words = ["ab", "ba", "cab", "ac"]
    model = tiny_model(tokenizer=ks.CharacterTokenizer.train(words), **PLAINEST)
    model.compile(jit_compile=False)
    model.fit(words, words, epochs=0, verbose=0)
    return model


@given(
    st.lists(st.sampled_from(["ab", "Cab", "BA", "c"])),
    st.sampled_from([" ", ", ", "  — 24 ", "!\n"]),
)
def test_running_text_is_its_words_one_by_one(speller, words, gap):
    texts = [gap.join(words), *map(str.lower, words)]
    whole, *alone = speller.translate(texts, max_length=4, verbose=False)
    cases = [str.upper if w.isupper() else str.capitalize if w.istitle() else str for w in words]
    assert whole == gap.join(case(output) for case, output in zip(cases, alone, strict=True))
