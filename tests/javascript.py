"""Runs the scripts of a web export in Node.js, which needs no browser and no download."""

import json
import shutil
import subprocess

import pytest
from numpy.testing import assert_allclose
from toys import ROOT


def node(module, function, *arguments):
    """What a JavaScript function gives for a module and these arguments. It may be `async`.

    The module is the name of one of the package's scripts, or else a whole path.
    """
    if not shutil.which("node"):
        pytest.skip("It needs Node.js.")
    script = f"""
        import {{ readFileSync }} from "node:fs";
        import * as module from "{(ROOT / "kseq2seq/export/browser" / module).as_uri()}";
        const result = await ({function})(module, ...JSON.parse(readFileSync(0)));
        console.log(JSON.stringify(result));"""
    command = ["node", "--input-type=module", "--eval", script]
    done = subprocess.run(command, input=json.dumps(arguments).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def assert_explanations_agree(workers, servers):
    """Compares the answers of worker.js with the server's, and gives the flags that they hold."""
    flags = set()
    for found, expected in zip(workers, servers, strict=True):
        assert found["outputs"][0]["text"] == expected["outputs"][0]["text"]
        for segment, wanted in zip(found["segments"], expected["segments"], strict=True):
            flags.update(wanted["outputs"][0]["flags"])
            if "memory" in wanted["outputs"][0]["flags"]:  # The browser does not ask the model.
                assert segment["outputs"][0].items() <= wanted["outputs"][0].items()
                continue
            for one, other in zip(segment["outputs"], wanted["outputs"], strict=True):
                for name in ("attention", "confidence"):
                    assert_allclose(one.pop(name) or 0, other.pop(name) or 0, atol=0.006)
            assert segment == wanted
    return flags
