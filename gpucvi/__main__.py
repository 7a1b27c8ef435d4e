"""`python -m gpucvi` is the `gpucvi` command."""

import sys

from gpucvi.cli import main

if __name__ == "__main__":
    sys.exit(main())
