"""Whether Spark and Hail have a Java to run on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

OLDEST, NEWEST = 17, 21


def java_problem(needed_by: str = "Hail") -> str | None:
    """Why they cannot run, as a clause, or None if it can."""
    found = _java_version()
    if found and OLDEST <= found <= NEWEST:
        return None
    return f"{needed_by} needs Java {OLDEST} to {NEWEST}, and {f'Java {found}' if found else 'no Java'} was found"


def _java_version() -> int | None:
    """Spark takes `JAVA_HOME` before the path. macOS has a `java` that only says that there is none."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    said = subprocess.run([java, "-version"], capture_output=True).stderr if java else b""
    version = re.search(rb'version "(?:1\.)?(\d+)', said)  # Java 8 calls itself 1.8
    return int(version[1]) if version else None
