"""The `gpucvi` command as a process of its own, which `python -m gpucvi` also starts."""

import gc
import sys


def run() -> int:
    """Run the command, without searching the imported libraries for garbage again and again."""
    # Young garbage is still collected promptly, so arrays in cycles do not pile up.
    gc.set_threshold(2_000, 10, 100)
    from gpucvi.cli import main

    try:
        return main()
    finally:
        gc.freeze()  # the process is ending, and the system takes its memory back at once


if __name__ == "__main__":
    sys.exit(run())
