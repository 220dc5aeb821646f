"""The `tfp-profiles` program: selects the command, parses its flags, and turns errors into one line."""

import contextlib
import importlib
import logging
import os
import signal
import sys
import textwrap
import threading
from collections.abc import Iterator, Sequence

from absl import flags

from tfp_profiles.batch.system_errors import OUT_OF_MEMORY_MESSAGE, describe_os_error
from tfp_profiles.errors import ProfileError
from tfp_profiles.version import __version__

# Each is a module of this package with USAGE, `define(flag_values)` and `run(flag_values, arguments)`.
# None imports TensorFlow until it runs.
_COMMANDS = {
    "fit": "Fit the profiles in a file of measurements.",
    "batch": "Fit many shots, on this machine's cores or on a cluster.",
    "train": "Train a model on an archive.",
    "evaluate": "Measure a model's accuracy, error bars and drift.",
    "convert": "Combine files of measurements into an archive.",
    "simulate": "Write a simulated archive.",
    "serve": "Serve gRPC requests as TF Serving does.",
    "watch": "Fit each file that appears in a directory.",
}
_HELP_FLAGS = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name in {*_HELP_FLAGS, "help"}:
            rows = [f"  {command:9} {summary}" for command, summary in _COMMANDS.items()]
            print("usage: tfp-profiles COMMAND [--help]\n", *rows, sep="\n")
        elif name == "--version":
            print(__version__)
        else:
            _run_command(name, arguments)
    except flags.Error as error:
        return _report_error(f"{str(error).rstrip('.')}. See `tfp-profiles {name} --help`.", 2)
    except ProfileError as error:
        return _report_error(str(error), 1)
    except OSError as error:
        return _report_error(describe_os_error(error), 1)
    except MemoryError:
        return _report_error(OUT_OF_MEMORY_MESSAGE, 1)
    except _Termination as termination:
        return _report_error(f"stopped by {termination.signal.name}.", 128 + termination.signal)
    except KeyboardInterrupt:
        return _report_error("interrupted.", 130)
    return 0


def _run_command(name: str, arguments: list[str]) -> None:
    if name not in _COMMANDS:
        raise ProfileError(f'"{name}" is not a command. Use {", ".join(_COMMANDS)}.')
    command, flag_values = importlib.import_module(f"tfp_profiles.cli.{name}"), flags.FlagValues()
    command.define(flag_values)
    flags.DEFINE_bool("verbose", False, "Show TensorFlow's log.", flag_values=flag_values)
    if _HELP_FLAGS & set(arguments):
        print(f"usage: tfp-profiles {name} {command.USAGE}\n\n{_COMMANDS[name]}\n")
        for flag in (flag_values[key] for key in flag_values):
            default = "" if flag.default in (None, []) else f" Default: {flag.default}."
            print(f"  --{'[no]' * flag.boolean}{flag.name}")
            print(textwrap.indent(textwrap.fill(f"{flag.help}{default}", 94), " " * 6))
        return
    positional = flag_values([name, *arguments])[1:]
    with (
        _raise_on_termination(),
        contextlib.nullcontext() if flag_values.verbose else _suppress_native_stderr(),
    ):
        command.run(flag_values, positional)


class _Termination(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal = signal.Signals(signal_number)


@contextlib.contextmanager
def _raise_on_termination() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into an exception, so that context managers remove their temporary files."""

    def raise_termination(signal_number: int, _: object) -> None:
        # A second signal must not interrupt the clean-up.
        signal.signal(signal_number, signal.SIG_IGN)
        raise _Termination(signal_number)

    with contextlib.ExitStack() as stack:
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            # `nohup` ignores SIGHUP, and only the main thread may set a handler.
            if (
                signal.getsignal(signal_number) == signal.SIG_DFL
                and threading.current_thread() is threading.main_thread()
            ):
                stack.callback(signal.signal, signal_number, signal.signal(signal_number, raise_termination))
        yield


@contextlib.contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """TensorFlow's C++ writes to descriptor 2 whatever its log level, so Python writes to a duplicate."""
    with open(os.dup(2), "w", buffering=1) as stderr, open(os.devnull, "w") as null_device:
        handler, logger = logging.StreamHandler(stderr), logging.getLogger("tfp_profiles")
        handler.addFilter(_DuplicateFilter())
        logger.addHandler(handler)
        logging.getLogger("tensorflow").disabled = True
        logging.root.addHandler(null_handler := logging.NullHandler())
        os.dup2(null_device.fileno(), 2)
        try:
            with contextlib.redirect_stderr(stderr):
                yield
        finally:
            os.dup2(stderr.fileno(), 2)
            logger.removeHandler(handler)
            logging.root.removeHandler(null_handler)


class _DuplicateFilter(logging.Filter):
    """A file may be read twice, and should warn once."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return is_new


def _report_error(message: str, exit_status: int) -> int:
    print("tfp-profiles:", " ".join(message.splitlines()), file=sys.stderr)
    return exit_status
