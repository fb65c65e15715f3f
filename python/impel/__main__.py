"""The `impel` command: this process becomes the native program."""

import os
import signal
import sys


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "impel")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
