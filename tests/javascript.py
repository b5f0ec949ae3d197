"""Runs the scripts of a web export in Node.js, which needs no browser and no download."""

import json
import shutil
import subprocess

import pytest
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
