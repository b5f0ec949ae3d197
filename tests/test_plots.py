import io
import warnings

import keras
import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

import kseq2seq as ks
from kseq2seq.common.hypotheses import BeamStep, Prefix
from kseq2seq.metrics import LengthBin


def hypothesis(tokens):
    return ks.Hypothesis("", tokens, 0, 0, [], True, np.eye(len(tokens)), tokens)


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def draw(figure):
    """Returns the warnings that drawing gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(io.BytesIO(), format="png")
    return [str(warning.message) for warning in caught]


def test_attention_is_drawn_in_the_users_order(trained):
    [[best]] = trained.search(["1 2 3"], return_attention=True)
    axes = ks.plots.attention(best).axes[0]
    assert (labels(axes.xaxis), labels(axes.yaxis)) == (["1", "2", "3", "</s>"], best.tokens)
    assert np.array_equal(axes.images[0].get_array(), best.attention)
    with pytest.raises(ValueError, match="return_attention=True"):
        ks.plots.attention(trained.search(["1"])[0][0])


def test_a_source_without_words_that_the_memory_answers_is_drawn(trained):
    [[best]] = trained.search(["…"], memory={"…": "1 2"}, return_attention=True)
    assert best.text == "1 2"
    assert not draw(ks.plots.attention(best))


def test_several_attention_maps_stand_side_by_side_also_on_given_axes():
    named = {"one": hypothesis(["a", "</s>"]), "$two$": hypothesis(["b", "c", "</s>"])}
    figure = Figure()
    assert ks.plots.attention(named, ax=figure.subplots(1, 2)) is figure
    for drawn in (figure, ks.plots.attention(named)):
        assert [axes.get_title() for axes in drawn.axes[:2]] == [*named]
        assert labels(drawn.axes[1].xaxis) == ["b", "c", "</s>"]
    with pytest.raises(ValueError, match="2 `hypothesis` and 1 `ax`"):
        ks.plots.attention(named, ax=figure.axes[0])


def test_the_beam_is_a_tree_whose_thick_line_leads_to_the_winner():
    a, b, c = (Prefix([token], -cost, -cost) for cost, token in enumerate(["a", "$b$", "c"], 1))
    winner, longer = Prefix(["$b$", "</s>"], -2.5, -1.25), Prefix(["a", "a"], -4, -2)
    last = BeamStep(3, [], [], [Prefix(["a", "a", "</s>"], -9, -3)])
    figure = ks.plots.beam(
        [BeamStep(1, [a, b], [], [c]), BeamStep(2, [longer], [winner], []), last]
    )
    [axes] = figure.axes
    places = {text.get_text(): text.get_position() for text in axes.texts}
    assert [*places] == [
        "<s>",
        "a\n-1.00",
        "$b$\n-2.00",
        "c\n-3.00",
        "a\n-4.00",
        "</s>\n-2.50 → -1.25",
    ]
    thick = [tuple(line.get_xydata()[-1]) for line in axes.lines if line.get_linewidth() > 2]
    assert thick == [places["$b$\n-2.00"], places["</s>\n-2.50 → -1.25"]]
    assert [line.get_linestyle() for line in axes.lines] == ["-", "-", ":", "-", "-"]
    with pytest.raises(ValueError, match="beam_steps"):
        ks.plots.beam([])


def test_dollars_stay_text():
    text = r"$\nonsense{$"
    assert not draw(ks.plots.attention(hypothesis([text, "</s>"])))
    figure = ks.plots.by_length({text: [LengthBin(1, 3, 5, 9.0)], "_b": [LengthBin(1, 3, 5, 4.0)]})
    assert not draw(figure)
    assert [entry.get_text() for entry in figure.axes[0].get_legend().get_texts()] == [text, "_b"]


def test_without_a_hangul_font_one_message_says_which_to_install(monkeypatch, caplog):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.warns(UserWarning, match="fonts-nanum") as caught:
        figure = ks.plots.attention(hypothesis(["안녕", "하세요"]))
    assert len(caught) == 1
    assert not draw(figure) or matplotlib.__version_info__ < (3, 11)  # 3.10 names each glyph too.
    assert not caplog.records


def test_with_a_hangul_font_it_is_used(recwarn):
    if not any("Nanum" in path for path in font_manager.findSystemFonts()):
        pytest.skip("NanumGothic is not installed")
    figure = ks.plots.attention(hypothesis(["안녕", "\u1112", "</s>"]))
    assert labels(figure.axes[0].yaxis) == ["안녕", "ㅎ", "</s>"]
    assert not draw(figure)
    assert not recwarn


def test_history_pairs_training_with_validation():
    figure = ks.plots.history({"loss": [3, 2], "val_loss": [4, 3], "val_bleu": [5, 9]})
    curves = [[list(line.get_ydata()) for line in axes.lines] for axes in figure.axes]
    assert curves == [[[3, 2], [4, 3]], [[5, 9]]]


def test_several_histories_share_their_panels():
    runs = {"a": {"loss": [3, 2], "val_loss": [4, 3]}, "_b": {"loss": [5], "val_bleu": [9]}}
    loss, bleu = ks.plots.history(runs).axes
    legend = [text.get_text() for text in loss.figure.legends[0].get_texts()]
    assert legend == ["a, training", "a, validation", "_b, training"]
    assert [line.get_color() for line in (*loss.lines, *bleu.lines)] == ["C0", "C0", "C1", "C1"]
    axes = Figure().subplots()
    for history in runs.values():
        assert ks.plots.history(history, ax=axes) is axes.figure
    assert [line.get_color() for line in axes.lines] == ["C0", "C1", "C2"]


def test_validation_every_second_epoch_is_drawn_at_those_epochs():
    history = keras.callbacks.History()
    history.epoch, history.history = [0, 1, 2, 3, 4], {"loss": [5, 4, 3, 2, 1], "val_loss": [4, 2]}
    assert list(ks.plots.history(history).axes[0].lines[1].get_xdata()) == [2, 4]
