"""The entry point of the cssvm command."""

import signal
import sys


def main() -> None:
    # As exceptions, these let a command cancel its job or hand it back. nohup is respected.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        from service.cli import run  # slow enough for a Ctrl-C to land in it

        run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
