"""The manual's code and the examples run, and the manual's links lead somewhere."""

import itertools
import json
import os
import re
import runpy
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from toys import ROOT, in_one_thread, numbers, python

import kseq2seq as ks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.fixture
def files(write, tmp_path, monkeypatch):
    """The files that the manual names, with few and equally long pairs."""
    corpus = numbers(200)
    corpus = corpus.select(i for i, source in enumerate(corpus.sources) if len(source) == 9)
    write("pairs.tsv", "".join(f"{source}\t{target}\n" for source, target in corpus))
    for part in ("train", "val"):
        write(f"{part}.en", "\n".join(corpus.sources))
        write(f"{part}.de", "\n".join(corpus.targets))
    write("vectors.txt", "1" + " 0.5" * 256)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_and_prints_what_it_says(page, files, request, capsys):
    code, names = code_of(page), {}
    if 'load("model.keras")' in code:
        shutil.copy(request.getfixturevalue("trained_file"), "model.keras")
    if page.name in ("README.md", "export.md"):
        request.getfixturevalue("users_defaults")
    with in_one_thread() if page.name == "guide.md" else nullcontext():  # It trains for long.
        exec(code, names)
    printed = capsys.readouterr().out
    assert all(claim in printed for claim in re.findall(r"^print.*# ([(\[].*)", code, re.MULTILINE))
    if page.name == "guide.md":
        fixed, attentive = (names["errors"](names[name]) for name in ("fixed", "model"))
        assert fixed[-1].score > max(fixed[0].score, attentive[-1].score)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_guide_quotes_the_reference_and_bleus_working_as_they_are():
    guide = (ROOT / "docs" / "guide.md").read_text("utf-8")
    [quoted] = re.findall(r"(?s)```py\n(.*?)```", guide)
    assert quoted in (ROOT / "examples" / "reference.py").read_text("utf-8")
    [(call, shown)] = re.findall(r"(?s)```pycon\n>>> (.*?)\n(.*?)\n```", guide)
    assert repr(eval(call)) == shown


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text("utf-8"), "Run docs/make_api.py."
    assert all(f"### `{name}(" in page for name in ks.__all__ if callable(getattr(ks, name)))


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_custom_attention(example):
    assert "['51413']" in example("custom_attention.py")


@pytest.mark.slow
def test_own_encoder(example):
    assert int(re.search(r"right: (\d+)%", example("own_encoder.py"))[1]) >= 90


def test_nearest_neighbours(example, trained_file, write):
    sentences = write("sentences.txt", "\n".join(numbers(30).sources) + "\n1 2 3")
    lines = example("nearest_neighbours.py", trained_file, sentences, "1 2 3").splitlines()
    assert lines[1].split() == ["1.00", "1", "2", "3"]


def test_the_quickstart_fits_searches_and_exports_as_users_run_it(tmp_path):
    """A fresh process has Grappler, TensorFlow's seed and its threads, unlike conftest.py."""
    strict = "-Werror::UserWarning", "-Wignore:The length limit"  # It hardly trains.
    flags = "--words=200", "--epochs=1", f"--out={tmp_path}"
    printed = python(*strict, ROOT / "examples" / "quickstart.py", *flags).stdout
    assert printed.split("It says: ")[1].strip() == ks.load(tmp_path).translate(["tensorflow"])[0]


@pytest.mark.slow
def test_dates(example, tmp_path):
    printed = example("dates.py", "--out", tmp_path / "dates.png")
    assert float(re.search(r"([\d.]+)% are wrong", printed)[1]) < 1
    assert (tmp_path / "dates.png").exists()


def test_the_notebook_is_stored_with_its_pictures_and_without_warnings():
    cells = json.loads((ROOT / "examples" / "korean_to_english.ipynb").read_bytes())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    assert not [x for x in outputs if x.get("name") == "stderr" or x["output_type"] == "error"]


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    """On Tatoeba's kor.txt if KOR_TXT names it, and otherwise on a few invented pairs."""
    import nbclient
    import nbformat

    monkeypatch.delenv("XLA_FLAGS")  # They make XLA compile sooner, but train more slowly.
    people, things = (
        {"Tom": "톰은", "Mary": "메리는"},
        {"cats": "고양이를", "dogs": "개를", "tea": "차를", "rain": "비를"},
    )
    actions = {"likes": "좋아해", "hates": "싫어해", "sees": "봐", "wants": "원해"}
    rows = itertools.product(people, actions, things)
    invented = "".join(f"{p} {a} {t}.\t{people[p]} {things[t]} {actions[a]}.\n" for p, a, t in rows)
    real = os.environ.get("KOR_TXT")
    (tmp_path / "kor.txt").write_bytes(Path(real).read_bytes() if real else invented.encode())
    notebook = nbformat.read(ROOT / "examples" / "korean_to_english.ipynb", 4)
    for cell in () if real else notebook.cells:
        cell.source = cell.source.replace("steps_per_epoch=200", "steps_per_epoch=10")
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    assert not [output for output in outputs if "Tqdm" in output.get("text", "")]
    assert outputs[-1].text.splitlines()[-1].startswith("Tom")
