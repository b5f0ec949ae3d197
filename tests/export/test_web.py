"""What a web export holds, and how it gets its runtime. tests/serving runs it in a browser."""

import base64
import hashlib
import io
import json
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from zlib import crc32

import pytest
from javascript import node
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from toys import PLAINEST, ROOT, tiny_model

import kseq2seq as ks
from kseq2seq.export import web_runtime
from kseq2seq.export.exporter import FORMATS
from kseq2seq.export.notices import notices
from kseq2seq.export.web_runtime import RUNTIME_FILES, runtime_files

CONTENTS = {name: name.encode() for name in RUNTIME_FILES}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """A server on this machine with a stand-in for the runtime's archive, and an empty cache."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, member in RUNTIME_FILES.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(CONTENTS[name])
            tar.addfile(entry, io.BytesIO(CONTENTS[name]))
    state = SimpleNamespace(archive=packed.getvalue(), status=200, requests=0)
    state.copy = tmp_path / "cache" / "kseq2seq" / web_runtime._ARCHIVE

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            if state.status:  # Otherwise it hangs up.
                self.send_response(state.status)
                self.end_headers()
                self.wfile.write(state.archive)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(web_runtime, "_ADDRESS", f"http://127.0.0.1:{server.server_port}/a.tgz")
        monkeypatch.setattr(web_runtime, "_SHA256", hashlib.sha256(state.archive).hexdigest())
        yield state
        server.shutdown()


def test_the_runtime_is_downloaded_once_and_its_copy_is_checked_too(registry):
    assert runtime_files() == runtime_files() == CONTENTS
    assert registry.requests == 1
    registry.copy.write_bytes(registry.archive[:-1])
    assert (runtime_files(), registry.requests) == (CONTENTS, 2)


def test_a_failed_download_says_where_to_put_a_copy_and_writes_nothing(registry, trained, tmp_path):
    archive, registry.archive = registry.archive, b"Sign in to this network."
    for registry.status, reason in {200: "hash", 404: "Not Found", None: "closed"}.items():
        with pytest.raises(ValueError, match=f"{reason}.* put it at {registry.copy}"):
            trained.export(tmp_path / "site", "web")
    assert not (tmp_path / "site").exists()
    registry.copy.write_bytes(archive)
    assert runtime_files() == CONTENTS


def test_a_site_replaces_only_an_earlier_site(registry, tmp_path):
    model, site = tiny_model(**PLAINEST), tmp_path / "<b>"
    model.export(site, "web")
    assert {file.name for file in site.iterdir()} == {
        name for name in FORMATS["web"].files if "backward" not in name
    }
    assert "<title>&lt;b&gt; " in (site / "index.html").read_text("utf-8")
    for other in ("litert", "onnx"):
        with pytest.raises(ValueError, match="would replace its text.json"):
            model.export(site, other)
    assert_files_are_tied_together(site)

    # An older export has no notices, and its user may have added some.
    (site / "download.js").unlink()
    (site / "NOTICES.txt").write_text("Mine")
    with pytest.raises(ValueError, match="NOTICES.txt is not a file of notices"):
        model.export(site, "web")
    (site / "NOTICES.txt").unlink()
    model.export(site, "web", int8=True)
    assert "eight bits" in (site / "README.md").read_text("utf-8")
    assert (site / "NOTICES.txt").read_text("utf-8") == notices()
    assert_files_are_tied_together(site)


def assert_files_are_tied_together(site):
    model = json.loads((site / "text.json").read_text("utf-8"))
    binaries = ["onnxruntime.wasm", "weights.bin", "encode.onnx", "step.onnx"]
    assert model["checksums"] == {name: crc32((site / name).read_bytes()) for name in binaries}
    assert model["export_id"] in (site / "index.html").read_text("utf-8")
    version = model["scripts_version"]
    assert f'SCRIPTS_VERSION = "{version}"' in (site / "translate.js").read_text("utf-8")
    for script in site.glob("*.js"):
        code = re.sub(r"(?s)/\*\*.*?\*/", "", script.read_text("utf-8"))
        assert code.endswith(f'scripts {version}";\n')
        assert all(name.endswith(f"?v={version}") for name in re.findall(r'"\./(\w.*)"', code))


def test_the_notices_hold_our_licence_and_those_of_the_runtime_and_its_parts():
    assert (ROOT / "LICENSE").read_text("utf-8") in notices()
    for holder in ("Microsoft Corporation", "Rich Felker", "Emscripten authors"):
        assert re.search(f"Copyright .*{holder}", notices())
    for part in ("protocolbuffers/protobuf", "google/re2", "abseil-cpp", "Eigen", "onnx"):
        assert part in notices().splitlines()


DOWNLOAD = """async ({ crc32, download }, checksum, cases) => {
    const results = [];
    for (const [name, answers] of cases) {
        const caches = [];
        globalThis.fetch = async (_, { cache }) => {
            const { body, status, type, isCut } = answers[caches.push(cache) - 1];
            const stream = isCut && new ReadableStream({ pull: (source) => source.error() });
            return new Response(stream || body, { status, headers: { "Content-Type": type } });
        };
        const address = new URL(`file:///site/${name}?v=1`);
        const result = await download(address, (bytes) => crc32(bytes) === checksum).then(
            (bytes) => new TextDecoder().decode(bytes), (error) => error.message);
        results.push([result, caches]);
    }
    return results;
}"""


def test_a_bad_download_is_tried_again_past_the_cache_and_then_named():
    right = {"body": "고양이 " * 50, "type": "text/javascript; charset=utf-8"}
    faults = {
        "does not answer": None,
        "error 404": right | {"status": 404},
        "cut off": right | {"isCut": True},
        "damaged": right | {"body": right["body"][:-1]},
        "Git LFS": right | {"body": "version https://git-lfs.github.com/spec/v1\noid sha256:0"},
        "a web page": {"body": "\n<!DOCTYPE html>", "type": "text/html"},
        "as text/plain": right | {"type": "text/plain"},
    }
    cases = [("a.js", [fault, then]) for fault in faults.values() for then in (fault, right)]
    cases.append(("a.bin", [right | {"type": "text/plain"}]))
    *results, plain = node("download.js", DOWNLOAD, crc32(right["body"].encode()), cases)
    for said, (message, _), mended in zip(faults, results[::2], results[1::2], strict=True):
        assert re.match(f"Cannot load a.js: .*{said}", message)
        assert mended == [right["body"], ["no-cache", "reload"]]
    assert plain == [right["body"], ["no-cache"]]


def test_subwords_of_another_kind_are_refused(tmp_path):
    config = ks.SubwordTokenizer.train(["a b"]).get_config()
    proto = ModelProto.FromString(base64.b64decode(config["model"]))
    proto.trainer_spec.model_type = proto.trainer_spec.UNIGRAM
    tokenizer = ks.SubwordTokenizer(base64.b64encode(proto.SerializeToString()).decode())
    with pytest.raises(ValueError, match="`format=web` does not apply to a SentencePiece model"):
        tiny_model(tokenizer=tokenizer, **PLAINEST).export(tmp_path, "web")
