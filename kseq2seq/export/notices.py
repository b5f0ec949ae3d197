"""The notices that must go with the code in a web export.

The files in licenses/ are unchanged copies. The npm package of onnxruntime-web holds no licence, so
Microsoft's two are `LICENSE` and `ThirdPartyNotices.txt` from the same version of `onnxruntime` on
PyPI. Those leave out musl, whose file is `system/lib/libc/musl/COPYRIGHT` in Emscripten.
"""

from pathlib import Path

from kseq2seq.common.writing import OutputKind
from kseq2seq.export.web_runtime import VERSION

_TITLE = "The licences of the code in this export from kseq2seq"

NOTICES_FILE = "NOTICES.txt"
NOTICES = OutputKind("a file of notices", rb"\A" + _TITLE.encode())

_HEADINGS = {
    "kseq2seq.txt": "index.html and the scripts, apart from onnxruntime.js, are from kseq2seq.",
    "onnxruntime.txt": (
        f"onnxruntime.js and onnxruntime.wasm are ONNX Runtime Web {VERSION}. Its source code is "
        "at\nhttps://github.com/microsoft/onnxruntime."
    ),
    "musl.txt": "onnxruntime.wasm holds parts of the C library musl.",
    "onnxruntime_parts.txt": (
        "These are Microsoft's notices for the parts of ONNX Runtime. They cover all of its "
        "builds,\nso not every part is in this one."
    ),
}


def notices() -> str:
    """Each licence, under a heading that says which files it covers."""
    folder, rule = Path(__file__).with_name("licenses"), "=" * 100
    sections = [
        f"{rule}\n{heading}\n{rule}\n\n{(folder / name).read_text('utf-8')}"
        for name, heading in _HEADINGS.items()
    ]
    return "\n\n".join([f"{_TITLE}. Keep this file with the others.", *sections])
