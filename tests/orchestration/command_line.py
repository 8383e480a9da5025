"""The installed command, run as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

IMMUNOLAKE = Path(sys.executable).with_name("immunolake")


def command(root, *arguments, status=0):
    done = subprocess.run([IMMUNOLAKE, "-C", root, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def query(root, text, *options):
    return json.loads(command(root, "sql", text, "--format", "json", *options).stdout)


def value(root, text, *options):
    (row,) = query(root, text, *options)
    (only,) = row.values()
    return only


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
