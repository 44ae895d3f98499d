"""The command line: `python -m sptensor` with `run`, `info` or `convert`."""

import argparse
import atexit
import importlib.util
import io
import os
import runpy
import sys
import warnings
from typing import NoReturn

import sptensor as st
from sptensor._interop.accelerate import functions
from sptensor._interop.accelerate.switch import Acceleration
from sptensor._io.commands import add_commands, with_flags


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sptensor: {message}; see --help\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m sptensor",
        description="Speed up a SciPy program, or work with sparse arrays in files: AnnData, 10x, "
        "MATLAB, Binsparse, .npz, .mtx, .tns, svmlight and edge lists.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a Python program with scipy.sparse accelerated")
    add_commands(commands)
    return parser


def _print_message(message: object) -> None:
    print(f"sptensor: {with_flags(' '.join(str(message).splitlines()))}", file=sys.stderr)


def _print_report(acceleration: Acceleration, process: int) -> None:
    if os.getpid() != process:
        return  # A forked child.
    if "\n" in (table := acceleration.report()):
        print(table, end="\n\n", file=sys.stderr)
    print(acceleration.summary(), file=sys.stderr)


def _offer_torch_scatter() -> None:
    if importlib.util.find_spec("torch_scatter") is None:
        sys.path.append(os.path.join(os.path.dirname(__file__), "torch_scatter", "_stand_in"))


def _run(arguments: list[str]) -> None:
    """Run a program as Python would. Only the options before its name are ours."""
    parser = _Parser(
        prog="python -m sptensor run",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a Python program with the methods of scipy.sparse accelerated.",
    )
    parser.add_argument(
        "--report", action="store_true", help="say what was taken over, and what not"
    )
    parser.add_argument("-m", action="store_true", help="the program is a module")
    parser.add_argument("program", metavar="SCRIPT | MODULE", help="followed by its arguments")
    own = next((k + 1 for k, x in enumerate(arguments) if not x.startswith("-")), len(arguments))
    args = parser.parse_args(arguments[:own])
    if not args.m and not os.path.exists(args.program):
        parser.error(f"there is no file {args.program}")
    if args.report:
        functions.count_the_rest()
    try:
        acceleration = st.accelerate()
    except ImportError as error:
        parser.exit(1, f"sptensor: {error}\n")
    if args.report:
        atexit.register(_print_report, acceleration, os.getpid())
    sys.argv = [args.program, *arguments[own:]]
    if not (args.m or sys.flags.safe_path):
        sys.path[0] = os.path.dirname(os.path.realpath(args.program))
    _offer_torch_scatter()
    if args.m:
        if importlib.util.find_spec(args.program.partition(".")[0]) is None:
            parser.error(f"there is no module {args.program}")
        runpy.run_module(args.program, run_name="__main__", alter_sys=True)
        return
    runpy.run_path(args.program, run_name="__main__")


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        _run(arguments[1:])
        return 0
    args = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows lacks most letters.
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = lambda message, *details: _print_message(message)
        try:
            args.action(args)
        except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
            _print_message(error)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
