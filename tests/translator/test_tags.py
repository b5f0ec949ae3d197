"""Tags that training never had, or never combined, are flagged; and chances never rise."""

import pytest

from kseq2seq.translator import calibration


@pytest.mark.parametrize(
    ("source", "notice"),
    [
        ("laben\tV;PST;PRS", "never combined the tags 'PRS;PST'"),
        ("laben\tV;X", "never seen the tags 'X'"),
        ("laben", "none are given"),
    ],
)
def test_odd_tags_get_a_flag_and_a_notice(source, notice, inflector):
    with pytest.warns(UserWarning, match=notice):
        [odd], [usual] = inflector.search([source, "laben\tPST; V"])
    assert ("tags" in odd.flags, usual.flags) == (True, [])


def test_no_output_has_a_higher_chance_than_the_one_before_it():
    chances = calibration.chances([-1.2, 0, 0, 0, 0.34], [1, 0, 0, 0], count=6)
    assert chances == sorted(chances, reverse=True)
    assert chances[0] == pytest.approx(0.23, abs=0.01)
