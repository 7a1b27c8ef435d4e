"""Kill `gpucvi select --resume` at random moments, resume it, and compare every file.

    python scripts/check_resume.py [number of kills]

Each trial starts from an empty folder. The moments are counted from the checkpoint's appearance,
since nothing is written before that; a trial that has finished by its moment is not counted.
"""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "gpucvi", "select", "--example", "blobs", "--out", "out"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start(out):
    """Start a run in an empty folder, and return it once it has made its checkpoint."""
    shutil.rmtree(out)
    process = subprocess.Popen([*COMMAND, "--resume"], cwd=out.parent, **QUIET)
    while not out.exists() and process.poll() is None:
        time.sleep(0.002)
    return process


def contents(out):
    return {file.name: file.is_file() and file.read_bytes() for file in out.iterdir()}


def main(n_kills):
    moments, killed, wrong = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        subprocess.run(COMMAND, cwd=folder, check=True, **QUIET)
        expected, process, began = contents(out), start(out), time.monotonic()
        while not (out / "result.json").exists() and process.poll() is None:
            time.sleep(0.002)
        span = time.monotonic() - began
        process.wait()
        while killed < n_kills:
            process, moment = start(out), moments.uniform(0, span)
            time.sleep(moment)
            process.kill()
            process.wait()
            if not any(out.glob("checkpoint-*")) and contents(out) == expected:
                continue
            kept = len(list(out.glob("checkpoint-*/*.task")))
            status = subprocess.run([*COMMAND, "--resume"], cwd=folder, **QUIET).returncode
            same = status == 0 and contents(out) == expected
            killed, wrong = killed + 1, wrong + (not same)
            print(
                f"Killed at {moment:.2f} s with {kept} tasks kept; same files: {same}", flush=True
            )
    print(f"{killed - wrong} of {killed} gave the same {len(expected)} files")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 20))
