import numpy as np
import pytest
from numpy.testing import assert_allclose
from toys import compiled, tiny_model

import kseq2seq as ks

GLOVE = "The 1 2\nabsent 3 4\n고양이 -5e-1 6\nthe 7 8\nnew york 9 9\n"


@pytest.mark.parametrize(
    "text", [GLOVE, "5 2\n" + GLOVE.replace("\n", " \r\n")], ids=["glove", "word2vec"]
)
@pytest.mark.parametrize("kind", [ks.WordTokenizer, ks.SubwordTokenizer])
def test_found_words_get_their_vectors(write, text, kind):
    tokenizer = kind.train([f"the 고양이 sat new {n}" for n in range(9)], lowercase=True)
    model = tiny_model(tokenizer=tokenizer, embedding_dim=2)
    ids = tokenizer.tokenize("the 고양이 sat new")
    before = model.source_embedding(ids).numpy()
    assert model.load_embeddings(write("vectors.txt", text)) == 2
    assert_allclose(model.source_embedding(ids), [[1, 2], [-0.5, 6], *before[2:]], rtol=1e-6)


def test_frozen_vectors_do_not_train(write):
    model = compiled(embedding_dim=2, target_tokenizer=ks.WordTokenizer(["x"]))
    model.load_embeddings(write("vectors.txt", "x 1 2\n"), side="target", freeze=True)
    tables = [layer.embeddings for layer in (model.source_embedding, model.target_embedding)]
    before = [table.numpy() for table in tables]
    model.fit(ks.Corpus(["1"], ["x"]), verbose=0)
    assert [*map(np.array_equal, tables, before)] == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1 1 2 3\n", "embedding_dim=3"), ("1 1 2\n2 x 3\n", "line 2"), ("word 1 2\n", "No word")],
)
def test_bad_files(write, text, message):
    with pytest.raises(ValueError, match=message):
        tiny_model(embedding_dim=2).load_embeddings(write("vectors.txt", text))
