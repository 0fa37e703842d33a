"""The flags for reading logs, which replay, labels and ingest share."""

import argparse
import io
from collections.abc import Collection
from dataclasses import fields
from importlib.util import find_spec

from streameval.cli.output import CommandError
from streameval.replay.options import ReplayOptions, Role

FORMATS = "CSV, TSV, JSON or Parquet; several files, a folder, a Delta table, or - for stdin"

_EXTRA = ("pyarrow", "duckdb", "chardet", "xopen", "dateutil", "rich")
_TIME_FORMATS = ("s", "ms", "us", "ns", "excel")
_CONTENTS = {
    Role.ID: "ids",
    Role.TRUTH: "labels",
    Role.PREDICTION: "predicted classes",
    Role.SCORE: "probabilities of the positive class",
    Role.TIME: "times",
    Role.AMOUNT: "amounts, such as each payment's",
    Role.SHADOW: "a candidate model's predicted classes, to compare with the live one's",
    Role.LABEL_TIME: "the times at which the labels came",
}


def add_reading_arguments(
    parser: argparse.ArgumentParser, roles: Collection[Role]
) -> "argparse._ArgumentGroup":
    reading = parser.add_argument_group("reading the files")
    add = reading.add_argument
    for role in roles:
        add(role.flag, metavar="COLUMN", help=f"the column of {_CONTENTS[role]}")
    if Role.SCORE in roles:
        add("--confidence", metavar="COLUMN", help="or of probabilities of the predicted class")
    add("--label", metavar="VALUE", help="the label of every row of labels, as for chargebacks")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="do not take this column")
    add_order = reading.add_mutually_exclusive_group().add_argument
    add_order("--day-first", action="store_const", const=True, help="01/02 is 1 February")
    add_order(
        "--month-first", action="store_const", const=False, dest="day_first", help="or 2 January"
    )
    add("--time-format", type=_time_format, help="s, ms, us, ns, excel or a strptime pattern")
    add("--encoding", type=_encoding, help="such as cp1251 (default: detected)")
    add("--skip-bad-rows", action="store_true", help="count unreadable rows and go on")
    return reading


def options_from(arguments: argparse.Namespace) -> ReplayOptions:
    """The options, each from the argument of its name."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    columns = {role: given[role] for role in Role if given.get(role)}
    for flag, role in (("confidence", Role.SCORE), ("label", Role.TRUTH)):
        if flag in given and role in columns:
            raise CommandError(f"pass --{flag} or {role.flag}, not both.")
    if "confidence" in given:
        columns[Role.SCORE], given["is_confidence"] = given["confidence"], True
    names = given.keys() & {each.name for each in fields(ReplayOptions)}
    return ReplayOptions(columns=columns, **{name: given[name] for name in names})


def require_extra() -> None:
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        raise CommandError(
            f'{missing[0]} is not installed. In the streameval clone, run: pip install ".[replay]"'
        )


def _time_format(text: str) -> str:
    if text not in _TIME_FORMATS and "%" not in text:
        raise argparse.ArgumentTypeError(
            f"expected {', '.join(_TIME_FORMATS)} or a pattern such as %Y%m%d, not {text!r}"
        )
    return text


def _encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a text encoding") from None
    return text
