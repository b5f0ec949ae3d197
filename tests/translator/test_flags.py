"""A flag marks what is likely to be wrong, and a pronunciation has only known phones."""

import pytest
from toys import PLAINEST, favour, tiny_model

import kseq2seq as ks
from kseq2seq.text.units import learn_units, may_have_lost_a_unit


def test_a_word_that_is_passed_through_as_a_name_is_flagged(namer):
    [[name], [plain]] = namer.search(["the Tuesday sees the bana.", "the bana sees the bana."])
    assert ("name" in name.flags, "name" in plain.flags) == (True, False)


def test_an_output_is_checked_for_the_unit_that_training_shows():
    pairs = [(f"{n}분 걸려.", f"It takes {n} minutes.") for n in range(6)]
    units = learn_units(pairs + [(f"오래 걸려 {'가' * n}", "It takes long.") for n in range(9)])
    assert not may_have_lost_a_unit("20분 기다려.", "Wait 20 minutes.", units)
    assert may_have_lost_a_unit("20분 기다려.", "Wait 20.", units)
    assert may_have_lost_a_unit("Anna는 20달러를 냈어.", "Anna spent 20 month.", units)


def test_a_right_price_is_not_flagged():
    units = ["0000년 in", "0년 years", "0원 won"]
    for source, output in [
        ("그건 $47이야.", "It's $47."),
        ("그건 3만 5천 원이야.", "It's 35000 won."),
        ("그건 3만원이야.", "It's 30000 won."),
        ("그건 5000원이야.", "It's 5000 won."),
        ("그건 35,000원이야.", "It's 35,000 won."),
    ]:
        assert not may_have_lost_a_unit(source, output, units)
    assert may_have_lost_a_unit("그건 5000원이야.", "It's 5000 years.", units)
    assert may_have_lost_a_unit("2013년에 태어났어.", "I was born 2013 years.", units)


def test_a_pronunciation_has_only_phones_and_what_has_none_is_flagged():
    dictionary = ks.Corpus(["ci", "dessous", "de", "sous"], ["s i", "d e s u", "d ə", "s u"])
    model = tiny_model(
        tokenizer=ks.CharacterTokenizer.train(dictionary.sources),
        target_tokenizer=ks.WordTokenizer.train(dictionary.targets),
        decoder=PLAINEST["decoder"] | {"attention": "dot"},
    )
    model.compile(jit_compile=False)
    model.fit(dictionary, epochs=0, verbose=0)
    texts = ["ci-dessous", "ci sous", "2004", "Москва", "sssdddeeeuuuooo"]
    with pytest.warns(UserWarning, match="no pronunciation for '2004', 'Москва'"):
        found = [best for [best] in favour(model, i=30).search(texts, max_length=1)]
    assert [best.text for best in found] == ["i  i", "i  i", "", "", "i"]
    assert [best.flags for best in found[2:]] == [["unseen"], ["unseen"], ["cut"]]
