"""Peak memory and processor time of importing COUNT tiny face crops, each count in a process of its own (Unix).

python -m benchmarks.timing.import_memory 2000 100000
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

PER_SUBJECT = 100


def measure_import(count: int, directory: Path) -> str:
    for number in range(count):
        file = directory / "source" / ("live", "spoof")[number % 2] / str(number // PER_SUBJECT) / f"{number}.bmp"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), tuple(number.to_bytes(3))).save(file)
    child = subprocess.Popen(
        [sys.executable, "-m", "spooflens", "import", directory / "source", "--name", "tiny", "--cropped"],
        env=os.environ | {"SPOOFLENS_HOME": str(directory / "home")},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("the import failed")
    mebibytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return f"{count} pictures: {mebibytes} MiB at the peak, {usage.ru_utime + usage.ru_stime:.0f} processor seconds"


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure_import(int(argument), Path(scratch)), flush=True)
