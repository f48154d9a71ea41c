"""`python -m turnwise` is the `turnwise` command."""

import sys

from turnwise.studio.cli import main

if __name__ == "__main__":
    sys.exit(main())
