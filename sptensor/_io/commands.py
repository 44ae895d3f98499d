"""The commands `info` and `convert` of `python -m sptensor`."""

import argparse
import math
import os
import re
from typing import Any

import numpy as np

from sptensor._io.access.streams import suffixes
from sptensor._io.labels import Labels, is_tenx, labels_of
from sptensor._io.sources import (
    all_members,
    choose,
    format_by_name,
    naming_the_file,
    open_members,
)
from sptensor._io.tables.edges import read_edges
from sptensor._io.text.matrix_market import mmread
from sptensor._io.text.tns import HEADERS, read_tns, write_tns
from sptensor._io.writing import check_target, holds_labels, write

# For each text format: its reader, what messages call it, and its options.
_READERS: dict[str | None, tuple[Any, str, tuple[str, ...]]] = {
    "tns": (read_tns, "a .tns input", ("shape", "base", "dtype")),
    "edges": (
        read_edges,
        "an edge list",
        ("shape", "base", "symmetric", "relabel", "columns", "header"),
    ),
    "Matrix Market": (mmread, "", ()),
}
_READ_OPTIONS = ("shape", "base", "dtype", "symmetric", "relabel", "columns", "header", "name")
# The functions' messages name arguments, which the command line replaces with these flags.
_FLAGS = {
    "header=True": "--has-header",
    "header=False": "--no-header",
    "symmetric=True": "--symmetric",
    "symmetric=False": "--no-symmetric",
    "symmetric=": "--symmetric or --no-symmetric",
    "relabel=True": "--relabel",
    "overwrite=True": "--overwrite",
    "labels[1] must be None": "pass --drop-labels",
    "give a name": "give --name",
    "shape= to read_tns": "--shape=",
    **{f"{name}=": f"--{name}=" for name in ("shape", "base", "dtype", "columns")},
}


def shape(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def columns(text: str) -> list[int] | list[str]:
    names = text.split(",")
    return [*map(int, names)] if all(map(str.isdecimal, names)) else names


def add_commands(commands: Any) -> None:
    about = "print the shape, dtype, entries and density, or the members"
    info = commands.add_parser("info", help=about)
    info.set_defaults(action=_info)
    info.add_argument("source", metavar="FILE")
    convert = commands.add_parser("convert", help="convert an array and its labels, by suffix")
    convert.set_defaults(action=_convert)
    add = convert.add_argument
    add("source", metavar="IN")
    add("target", metavar="OUT")
    add("--header", dest="tns_header", choices=HEADERS, help="for a .tns output")
    add("--out-name", help="the member to write")
    add("--overwrite", action="store_true", help="start a new file, without OUT's other members")
    add("--drop-labels", action="store_true", help="leave out the names of rows and columns")
    for add in (info.add_argument, convert.add_argument):
        add("--name", help="the member to read, such as layers/counts")
        add("--shape", type=shape, help="of .tns or an edge list, such as 4,5,6")
        add("--base", type=int, choices=(0, 1), help="their first index")
        add("--dtype", help="of a .tns input's values")
        add("--symmetric", action=argparse.BooleanOptionalAction, help="mirror the edges")
        add("--relabel", action="store_true", default=None, help="take any ids")
        add("--columns", type=columns, help="the source, target and any weight, such as 0,2,1")
        for flag, value, role in (
            ("--has-header", True, "a header"),
            ("--no-header", False, "an edge"),
        ):
            add(flag, dest="header", action="store_const", const=value, help=f"row 1 is {role}")
        add("--progress", action="store_true", help="show progress, with tqdm")


def with_flags(message: str) -> str:
    """Name flags in place of arguments, but leave alone what a message quotes from a file."""
    advice = "|".join(map(re.escape, _FLAGS))
    pattern = rf"""(?<!\w)(?:'[^']*'|"[^"]*")|(?<= )({advice})"""
    return re.sub(pattern, lambda match: _FLAGS.get(match[1], match[0]), message)


def _read_text(args: argparse.Namespace) -> Any:
    """Return what a text format's own reader gives, or None for a file to open by its members."""
    options = {name: vars(args)[name] for name in _READ_OPTIONS if vars(args)[name] is not None}
    format = format_by_name(args.source)
    # A suffix such as .txt may also hide Matrix Market or svmlight.
    if format == "edges" and options.keys() <= {"name"}:
        return None
    reader, _, allowed = _READERS.get(format, (None, "", ("name",)))
    for name in options.keys() - {*allowed}:
        flag = "--has-header or --no-header" if name == "header" else f"--{name}"
        takers = " or ".join(what for _, what, names in _READERS.values() if name in names)
        raise ValueError(f"{flag} is only for {takers or 'a file with members'}")
    return reader and reader(args.source, progress=args.progress, **options)


def _info(args: argparse.Namespace) -> None:
    if (array := _read_text(args)) is None:
        with (
            open_members("read", args.source, args.progress) as members,
            naming_the_file("read", args.source),
        ):
            held, is_all = all_members("info", members) if args.name is None else ({}, True)
            if len(held) > 1 or not is_all:
                for name, member in held.items():
                    shape, dtype, format, entries = member.info
                    print(f"{name}: shape {shape}, {dtype}, {format}, {entries} entries")
                return
            array = choose(members, next(iter(held), args.name))[1].load(args.progress)
    elif args.relabel:
        array = array[0]
    dense = isinstance(array, np.ndarray)
    stored = array.size if dense else array.nnz * math.prod(array.shape[array.sparse_ndim :])
    print(f"shape: {array.shape}")
    print(f"dtype: {array.dtype}")
    print(f"entries: {array.size if dense else array.nnz}")
    print(f"density: {stored / max(math.prod(array.shape), 1):.4g}")


def _convert(args: argparse.Namespace) -> None:
    is_tns = suffixes(args.target)[0] == ".tns"
    if args.tns_header and not is_tns:
        raise ValueError("--header is only for a .tns output")
    target = check_target(args.target, args.out_name)
    # Without --out-name, a member such as "layers/counts" would overwrite the target's "X".
    default = "X" if holds_labels(target) else "A" if target.lower().endswith(".mat") else None
    adds = default and os.path.exists(target) and not args.overwrite
    if adds and not args.out_name and args.name not in (None, default):
        raise ValueError(
            f"{target} exists, so say with --out-name where {args.name!r} goes; --out-name "
            f"{default} replaces {default}"
        )
    if (array := _read_text(args)) is None:
        array, labels = _read_member(args, target)
    elif args.relabel:
        array, ids = array
        labels = _to_keep(args, target, ids if isinstance(ids, tuple) else (ids, ids))
    else:
        labels = None
    if is_tns:
        write_tns(target, array, header=args.tns_header, progress=args.progress)
    else:
        options = {"labels": labels, "overwrite": args.overwrite, "progress": args.progress}
        write(target, array, args.out_name, **options)


def _read_member(args: argparse.Namespace, target: str) -> tuple[Any, Labels | None]:
    with open_members("read", args.source, args.progress) as members:
        with naming_the_file("read", args.source):
            name, member = choose(members, args.name)
            stored = () if args.drop_labels else labels_of(members, name, member.info.shape)
        labels = _to_keep(args, target, stored)
        with naming_the_file("read", args.source):
            array = member.load(args.progress)
            # 10x has a row for each gene. AnnData has one for each cell, except in varm.
            by_genes = (args.out_name or "").startswith("varm/")
            if holds_labels(target) and is_tenx(members, name) and not by_genes:
                return array.T, labels and labels[::-1]
    return array, labels


def _to_keep(args: argparse.Namespace, target: str, labels: Labels) -> Labels | None:
    """Return the labels, unless they are just 0, 1, 2, .... Raise if `target` would lose them."""
    kept = tuple(
        None
        if x is None or (x.astype("T") == np.arange(len(x)).astype("T")).all()
        else x.astype("T")
        for x in labels
    )
    if args.drop_labels or all(x is None for x in kept):
        return None
    if not holds_labels(target):
        raise ValueError(
            f"{target} cannot hold the names of the rows and columns of {args.source}; write "
            ".h5ad or .zarr, or pass --drop-labels"
        )
    return kept
