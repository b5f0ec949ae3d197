"""A row that the machine has filled is no pair until a person clears its mark."""

import pytest
from stand_in import StandIn, filled_text

import kseq2seq as ks

WORD = "{}\t{}\t{}\tX\t_\t_\t0\tdep\t_\t{}\n"
DOCUMENTS = {
    "header.csv": "Wort,Form,machine\ncat,Katze,\ndog,Hund,{}\n",
    "semicolons.csv": "source;target;Machine;note\ncat;Katze;;\ndog;Hund;{};sure\n",
    "no_header.tsv": "cat\tKatze\t\ndog\tHund\t{}\n",
    "objects.jsonl": '{{"q": "cat", "a": "Katze"}}\n{{"q": "dog", "a": "Hund"{}}}\n',
    "arrays.jsonl": '["cat", "Katze"]\n["dog", "Hund"{}]\n',
    "words.conllu": WORD.format(1, "cat", "Katze", "_") + WORD.format(2, "dog", "Hund", "A=B{}"),
}
MARKS = ["0.93", "0,93", "machine=0.93", ', "machine": 0.93', ', "machine=1.00"', "|Machine=0.93"]


@pytest.mark.parametrize(("name", "mark"), [*zip(DOCUMENTS, MARKS, strict=True)])
def test_a_marked_row_is_left_out_and_counted_until_its_mark_is_cleared(write, name, mark):
    path = write(name, DOCUMENTS[name].format(mark))
    corpus = ks.read_table(path)
    assert list(corpus) == [("cat", "Katze")]
    assert ["left out: 1." in note for note in corpus.notes] == [True]
    with pytest.warns(UserWarning, match="left out: 1."):
        assert list(ks.stream_table(path)) == list(corpus)
    cleared = ks.read_table(write(name, DOCUMENTS[name].format("")))
    assert (list(cleared), cleared.notes) == ([("cat", "Katze"), ("dog", "Hund")], ())


def test_a_table_of_marked_rows_alone_holds_no_pairs(write):
    with pytest.raises(ValueError, match="holds no pairs.*left out: 1.*Clearing"):
        ks.read_table(write("a.csv", "source,target,machine\ndog,Hund,0.5\n"))


def test_the_word_machine_is_ordinary_text_and_may_name_a_column_of_texts(write):
    assert len(ks.read_table(write("a.tsv", "Maschine\tmachine\neins\t1\n"))) == 2
    path = write("b.csv", "source,human,machine\ndog,Hund,Köter\n")
    assert ks.read_table(path, columns=("source", "machine")).targets == ["Köter"]


def test_an_apostrophe_that_marks_stress_or_opens_a_quotation_stays(write):
    path = write("a.tsv", "about\t'@baUt\ntis\t'tIz\nago\t\n")
    approved = filled_text(path, StandIn({"ago": "@goU"})).replace("machine=0.50 column 1", "")
    assert ks.read_table(write("b.tsv", approved)).targets == ["'@baUt", "'tIz", "@goU"]
    quoted = ["'-v' is unknown", "'='"]
    assert ks.read_table(write("c.tsv", "a\t{}\nb\t{}\n".format(*quoted))).targets == quoted
