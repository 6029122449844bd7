"""The `cellwarp` command of an installed wheel."""

import os
import signal
import sys


def main() -> None:
    """Becomes the executable, which comes back to this Python for `cellwarp report`."""
    executable = os.path.join(os.path.dirname(__file__), "bin", "cellwarp")
    os.environ.setdefault("CELLWARP_PYTHON", sys.executable)
    # Python ignores this signal, and the executable would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(executable, [executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
