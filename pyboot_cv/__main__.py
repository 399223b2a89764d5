"""The entry point of ``python -m pyboot_cv``."""

import sys

from pyboot_cv.cli.command import main

if __name__ == "__main__":
    sys.exit(main())
