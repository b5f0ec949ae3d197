"""Where text comes from: pipes, standard input, bad bytes, and formats that we do not read."""

import argparse
import bz2
import gzip
import lzma
import os
import shutil

import pytest

import kseq2seq as ks
from kseq2seq.tool.cli.reading import add_pairs, read_pairs
from kseq2seq.tool.cli.streams import chunks_of_lines

TSV = b"Hi.\tSalut.\nGo.\tVa.\n"
PAIRS = [("Hi.", "Salut."), ("Go.", "Va.")]


@pytest.fixture
def pipe():
    """Makes a pipe that holds some bytes, and gives its path. It is also standard input."""
    standard_input, opened = os.dup(0), []

    def pipe(content):
        read_end, write_end = os.pipe()
        os.write(write_end, content)
        os.close(write_end)
        os.dup2(read_end, 0)
        opened.append(read_end)
        return f"/dev/fd/{read_end}"

    yield pipe
    os.dup2(standard_input, 0)
    for descriptor in (standard_input, *opened):
        os.close(descriptor)


def read_as_command(*words, stream=False):
    parser = argparse.ArgumentParser()
    add_pairs(parser)
    parser.add_argument("--valid", nargs="+")
    args = parser.parse_args([*map(str, words)])
    return read_pairs(args.pairs, args, stream)


@pytest.mark.parametrize(
    ("kind", "step"), [("zip", "zip archive.*unzip"), ("gztar", "tar -xf"), ("xztar", "tar -xf")]
)
def test_an_archive_is_named(write, tmp_path, kind, step):
    write("pairs.tsv", TSV)
    archive = shutil.make_archive(tmp_path / "pairs", kind, tmp_path, "pairs.tsv")
    with pytest.raises(ValueError, match=step):
        ks.read_table(archive)


@pytest.mark.parametrize(
    ("name", "content", "step"),
    [
        ("a.bz2", bz2.compress(TSV), "bzip2 -dk"),
        ("a.xz", lzma.compress(TSV), "xz -dk"),
        ("a.parquet", b"PAR1\x15\x04\x15", "Parquet.*read_parquet"),
        ("a.xlsx", b"PK\x03\x04\x14\x00[Content_Types].xml", "CSV in UTF-8"),
        ("a.gzip", gzip.compress(TSV, mtime=0), r"name that ends in \.gz"),
    ],
    ids=["bzip2", "xz", "parquet", "xlsx", "gzip"],
)
def test_a_format_that_we_do_not_read_is_named_whatever_the_file_is_called(
    write, name, content, step
):
    with pytest.raises(ValueError, match=step):
        ks.read_table(write(name, content))
    with pytest.raises(ValueError, match=step):
        ks.read_parallel(write("a.en", content), write("a.de", "x\n"))


@pytest.mark.parametrize(
    "content", [TSV, b'[\n["Hi.", "Salut."],\n["Go.", "Va."]\n]', b'"Hi.",Salut.\nGo.,Va.']
)
def test_a_table_is_read_from_a_pipe(pipe, content):
    assert list(read_as_command(pipe(content))) == PAIRS
    pipe(content)
    assert list(read_as_command("-")) == PAIRS


def test_a_pipe_longer_than_the_sample_is_read_whole(pipe):
    corpus = ks.read_table(pipe(b"".join(b"%d,x\n" % n for n in range(6000))))
    assert corpus.sources == [str(n) for n in range(6000)]


def test_aligned_pipes_are_read_and_counted(pipe):
    assert list(read_as_command(pipe(b"Hi.\nGo.\n"), pipe(b"Salut.\nVa.\n"))) == PAIRS
    with pytest.raises(ValueError, match="has 2 lines and .* has 4"):
        ks.read_parallel(pipe(b"a\nb\n"), pipe(b"a\nb\nc\nd\n\n"))


def test_a_pipe_is_refused_where_it_would_be_read_twice(pipe, write):
    for paths in ([pipe(TSV)], ["-"], [write("a", "x\n"), pipe(b"y\n")]):
        with pytest.raises(ValueError, match="is a pipe, which can be read only once"):
            read_as_command(*paths, stream=True)
    with pytest.raises(ValueError, match="cannot be both sides"):
        read_as_command("-", "-")
    with pytest.raises(ValueError, match="Give --valid a file"):
        read_as_command("-", "--valid", "-")


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(("byte", "reason"), [(b"\xff", "an invalid byte"), (b"\0", "a NUL")])
def test_a_bad_byte_is_named_by_its_line_after_all_lines_before_it(pipe, end, byte, reason):
    pipe((b"good" + end) * 3000 + b"bad" + byte + end)
    chunks = []
    with pytest.raises(ValueError, match=f"Standard input, line 3,001: not utf-8 text .{reason}"):
        chunks.extend(chunks_of_lines(None, "utf-8"))
    assert sum(chunks, []) == ["good"] * 3000


def test_the_quoting_flag_reaches_the_reader(write):
    path = write("a.tsv", '"a""b"\tc\n')
    assert read_as_command(path, "--quoting").sources == ['a"b']
    assert read_as_command(path, "--no-quoting", stream=True).sample().sources == ['"a""b"']
    with pytest.raises(ValueError, match="`quoting` does not apply"):
        read_as_command(path, path, "--quoting")
