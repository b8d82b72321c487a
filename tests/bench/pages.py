"""Follows a board's page from top to bottom, on its simulated rig and with the base install."""

import json
import os
import re
import shlex
import subprocess
import sys

from tests.conftest import ROOT

# What only the extras bring. A None in sys.modules makes a package absent.
_EXTRAS = "dvc distributed keras mlflow requests rich sklearn soundfile tensorflow tflite_micro"
_FOLLOW = f"""
import json, sys
sys.modules.update(dict.fromkeys({_EXTRAS.split()}))
from opjoule.cli import main
for words in json.loads(sys.argv[1]):
    if status := main(words):
        sys.exit(f"`opjoule {{' '.join(words)}}` ended with status {{status}}")
"""
# Added to these commands, so that the page takes seconds.
_BRIEFLY = {
    "measure": "--repetitions 1 --window 0.3 --set idle_s=0.2 --set guard_s=0",
    "zero": "--samples 200",
}


def run_page(page, folder, rig, briefly=True):
    """Run the `opjoule` commands of the page's sh blocks, and return them and what they printed.

    The preset `rig` becomes its simulation. Files that the page writes with `cat` are written, and
    other commands, which need the board or its tools, are passed over.
    """
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    script = re.sub(rf"(--rig |base: ){rig}\b", rf"\1sim-{rig}", "".join(blocks))
    for name, text in re.findall(r"^cat > (\S+) <<'END'\n(.*?)^END$", script, re.M | re.S):
        (folder / name).write_text(text)
    lines = re.findall(r"^opjoule (.+)", script.replace("\\\n", ""), re.M)
    commands = [shlex.split(line, comments=True) for line in lines]
    if briefly:
        commands = [words + _BRIEFLY.get(words[0], "").split() for words in commands]
    done = subprocess.run(
        [sys.executable, "-c", _FOLLOW, json.dumps(commands)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return commands, done.stdout
