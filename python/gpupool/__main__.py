"""The `gpupool` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's handler would only set a flag that nobody looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.main(["gpupool", *sys.argv[1:]])


if __name__ == "__main__":
    main()
