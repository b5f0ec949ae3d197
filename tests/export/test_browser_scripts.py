"""translate.js and worker.js under Node.js, against the server's answers.

The scripts and the graphs are those of a real export. Only onnxruntime-web, which would have to be
downloaded, is replaced: its stand-in has Python's ONNX Runtime run each graph.
"""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from javascript import assert_explanations_agree, node
from toys import animals, verbs

from kseq2seq.tool.serving import page

RUNTIME = b"""
export const env = { wasm: {} };
export class Tensor {
  constructor(type, data, dims = [data.length]) {
    Object.assign(this, { type, dims, data: type === "float32" ? Float32Array.from(data) : data });
  }
}
const listed = (_, value) => (value instanceof Float32Array ? [...value] : value);
export const InferenceSession = {
  create: async (graph) => ({
    async run(inputs) {
      const body = JSON.stringify({ size: graph.length, inputs }, listed);
      const outputs = await (await fetch(location.href, { method: "POST", body })).json();
      return Object.fromEntries(outputs.map(([name, ...parts]) => [name, new Tensor(...parts)]));
    },
  }),
};"""

WORKER = """async ({ Translator }, address, worker, texts) => {
    Object.assign(globalThis, { self: globalThis, location: new URL(address) });
    await new Promise((resolve, reject) => {
        globalThis.postMessage = (x) => x.bytes ?? (x.error ? reject(x.error) : resolve());
        import(worker);
    });
    const ask = (data) =>
        new Promise((postMessage) => onmessage({ data, ports: [{ postMessage }] }));
    const replies = [];
    for (const data of [...texts, texts, "a ".repeat(2000) + "\\tV"]) replies.push(await ask(data));
    return [await (await Translator.load("./")).translate(texts), replies];
}"""


class Host(SimpleHTTPRequestHandler):
    """Serves an export's files, and runs the graph that has the size which a request names."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.server.sessions[asked["size"]]
        given = {x.name: asked["inputs"][x.name] for x in session.get_inputs()}
        inputs = {k: np.array(x["data"], x["type"]).reshape(x["dims"]) for k, x in given.items()}
        outputs = [
            [output.name, str(array.dtype), np.nan_to_num(array).ravel().tolist(), array.shape]
            for output, array in zip(session.get_outputs(), session.run(None, inputs), strict=True)
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(outputs).encode())

    def log_message(self, *_):
        pass


WORDS = [
    "Ølaben\tPST; V",
    "laben\tV;PST;PRS",
    "laben",
    "laben\tV;X",
    "\tV",
    *verbs(2, seed=3).sources,
]
SENTENCES = ["the iPhone sees the 35,000.\n🐱 the çé sees.", "42", *animals(3, seed=2).sources]


@pytest.mark.parametrize(
    ("name", "texts"),
    [("inflector", WORDS), pytest.param("namer", SENTENCES, marks=pytest.mark.slow)],
    ids=["words", "sentences"],
)
def test_the_scripts_answer_as_the_server_does(name, texts, request, tmp_path, monkeypatch):
    import onnxruntime

    model, site = request.getfixturevalue(name), tmp_path / "site"
    runtime = {"onnxruntime.js": RUNTIME, "onnxruntime.wasm": b""}
    monkeypatch.setattr("kseq2seq.export.exporter.runtime_files", lambda: runtime)
    model.export(site, "web")
    (site / "package.json").write_text('{"type": "module"}')
    with HTTPServer(("127.0.0.1", 0), partial(Host, directory=site)) as server:
        server.sessions = {
            graph.stat().st_size: onnxruntime.InferenceSession(graph)
            for graph in site.glob("*.onnx")
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        addresses = f"http://127.0.0.1:{server.server_port}/", (site / "worker.js").as_uri()
        translations, replies = node(site / "translate.js", WORKER, *addresses, texts)
        server.shutdown()

    *explained, rows, too_long = replies
    expected = page.explanations(model.translator, {}, texts)
    best = [each["outputs"][0] for each in expected]
    assert translations == [output["text"] for output in best]
    flags = assert_explanations_agree([reply["explanation"] for reply in explained], expected)
    assert ("tags" in flags) == (name == "inflector")
    assert [(row["text"], {*row["flags"]}, row["is_copy"]) for row in rows["outputs"]] == [
        (output["text"], {*output["flags"]}, output["confidence"] is None) for output in best
    ]
    assert "over 1024 tokens" in too_long["error"]
