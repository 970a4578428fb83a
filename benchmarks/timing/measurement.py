"""Measuring a command's wall time and peak memory (Linux)."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# A child starts with its parent's peak, so a small wrapper process starts the command.
WRAPPER_SCRIPT = """import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, status)"""


def measure_command(command: Sequence[str | Path], may_fail: bool = False, **options: Any) -> tuple[float, int]:
    """Run `command`, and return its seconds and its peak memory in MiB."""
    seconds, peak, status = subprocess.check_output([sys.executable, "-c", WRAPPER_SCRIPT, *command], **options).split()
    if int(status) and not may_fail:
        sys.exit(f"this failed: {' '.join(map(str, command))}")
    return float(seconds), int(peak)
