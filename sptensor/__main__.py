"""The command line: `python -m sptensor` with `run`, `info` or `convert`."""

import argparse
import atexit
import importlib.util
import math
import os
import re
import runpy
import sys
import warnings
from typing import Any, NoReturn

import numpy as np

import sptensor as st
from sptensor._io.access.streams import suffixes
from sptensor._io.sources import format_by_name
from sptensor._io.text.tns import HEADERS
from sptensor._io.writing import check_target

# The options of each text format that has any.
_READERS: dict[str | None, tuple[Any, tuple[str, ...]]] = {
    "tns": (st.read_tns, ("shape", "base", "dtype")),
    "edges": (st.read_edges, ("shape", "base", "symmetric", "relabel")),
    "Matrix Market": (st.mmread, ()),
}
_READ_OPTIONS = ("shape", "base", "dtype", "symmetric", "relabel", "name")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sptensor: {message}; see --help\n")


def shape(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m sptensor",
        description="Speed up a SciPy program, or work with sparse arrays in files: AnnData, 10x, "
        "MATLAB, Binsparse, .npz, .mtx, .tns and edge lists.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a Python program with scipy.sparse accelerated")
    info = commands.add_parser(
        "info", help="print the shape, dtype, entries and density, or the members"
    )
    info.add_argument("source", metavar="FILE")
    convert = commands.add_parser("convert", help="convert between formats, by suffix")
    convert.add_argument("source", metavar="IN")
    convert.add_argument("target", metavar="OUT")
    convert.add_argument("--header", choices=HEADERS, help="for a .tns output; it keeps the shape")
    convert.add_argument("--out-name", help="the member to write")
    for command in (info, convert):
        command.add_argument("--name", help="the member to read, such as layers/counts")
        command.add_argument("--shape", type=shape, help="of .tns or an edge list, such as 4,5,6")
        command.add_argument("--base", type=int, choices=(0, 1), help="their first index")
        command.add_argument("--dtype", help="of a .tns input's values")
        for flag, effect in ("symmetric", "mirror the edges"), ("relabel", "take any ids"):
            command.add_argument(f"--{flag}", action="store_const", const=True, help=effect)
        command.add_argument("--progress", action="store_true", help="show progress, with tqdm")
    return parser


def _given_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: vars(args)[name] for name in _READ_OPTIONS if vars(args)[name] is not None}


def _read(args: argparse.Namespace) -> Any:
    reader, allowed = _READERS.get(format_by_name(args.source), (st.read, ("name",)))
    options = _given_options(args)
    for name in options.keys() - {*allowed}:
        takers = [
            "a .tns input" if k == "tns" else "an edge list"
            for k, v in _READERS.items()
            if name in v[1]
        ]
        raise ValueError(f"--{name} is only for {' or '.join(takers) or 'a file with members'}")
    if reader is st.read_edges and not options:
        reader = st.read  # It also knows a header that belies the suffix.
    result = reader(args.source, progress=args.progress, **options)
    return result[0] if args.relabel else result


def _info(args: argparse.Namespace) -> None:
    if format_by_name(args.source) not in _READERS and not _given_options(args):
        members = st.list_arrays(args.source)
        if len(members) > 1:
            for name, (shape, dtype, format, entries) in members.items():
                print(f"{name}: shape {shape}, {dtype}, {format}, {entries} entries")
            return
        args.name = next(iter(members), None) or None
    array = _read(args)
    dense = isinstance(array, np.ndarray)
    stored = array.size if dense else array.nnz * math.prod(array.shape[array.sparse_ndim :])
    print(f"shape: {array.shape}")
    print(f"dtype: {array.dtype}")
    print(f"entries: {array.size if dense else array.nnz}")
    print(f"density: {stored / max(math.prod(array.shape), 1):.4g}")


def _convert(args: argparse.Namespace) -> None:
    is_tns = suffixes(args.target)[0] == ".tns"
    if args.header and not is_tns:
        raise ValueError("--header is only for a .tns output")
    check_target(args.target, args.out_name)
    if is_tns:
        st.write_tns(args.target, _read(args), header=args.header, progress=args.progress)
    else:
        st.write(args.target, _read(args), args.out_name, progress=args.progress)


def _print_message(message: object) -> None:
    text = " ".join(str(message).splitlines())
    text = text.replace("relabel=True", "--relabel").replace("give a name", "give --name")
    text = re.sub(rf"pass (a complex )?({'|'.join(_READ_OPTIONS)})=", r"pass \1--\2=", text)
    print(f"sptensor: {text}", file=sys.stderr)


def _run(arguments: list[str]) -> None:
    """Run a program as Python would. Only the options before its name are ours."""
    parser = _Parser(
        prog="python -m sptensor run",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a Python program with the methods of scipy.sparse accelerated.",
    )
    parser.add_argument("--report", action="store_true", help="list the calls and their time")
    parser.add_argument("-m", action="store_true", help="the program is a module")
    parser.add_argument("program", metavar="SCRIPT | MODULE", help="followed by its arguments")
    own = next((k + 1 for k, x in enumerate(arguments) if not x.startswith("-")), len(arguments))
    args = parser.parse_args(arguments[:own])
    if not args.m and not os.path.exists(args.program):
        parser.error(f"there is no file {args.program}")
    try:
        acceleration = st.accelerate()
    except ImportError as error:
        parser.exit(1, f"sptensor: {error}\n")
    if args.report:
        process = os.getpid()
        atexit.register(
            lambda: os.getpid() == process and print(acceleration.report(), file=sys.stderr)
        )
    sys.argv = [args.program, *arguments[own:]]
    if args.m:
        if importlib.util.find_spec(args.program.partition(".")[0]) is None:
            parser.error(f"there is no module {args.program}")
        runpy.run_module(args.program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(args.program))
    runpy.run_path(args.program, run_name="__main__")


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        _run(arguments[1:])
        return 0
    args = _parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = lambda message, *details: _print_message(message)
        try:
            (_info if args.command == "info" else _convert)(args)
        except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
            _print_message(error)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
