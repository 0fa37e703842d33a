"""`streameval replay`: run a prediction log through a monitor."""

import argparse
import io
import math
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from streameval.cli.errors import CommandError
from streameval.durations import parse_duration
from streameval.metrics.confusion import OUTCOMES
from streameval.replay.errors import ReplayError
from streameval.replay.settings import ReplaySettings, Role

if TYPE_CHECKING:
    from streameval.replay.findings import Findings

_EXTRA = ("pyarrow", "matplotlib", "dateutil", "rich")
_FLOORS = (
    "accuracy",
    "precision",
    "recall",
    "f1",
    "specificity",
    "balanced_accuracy",
    "mcc",
    "roc_auc",
)
_TIME_FORMATS = ("s", "ms", "us", "ns", "excel")
_CONTENTS = {
    Role.ID: "ids",
    Role.TRUTH: "labels",
    Role.PREDICTION: "predicted classes",
    Role.SCORE: "probabilities of the positive class",
    Role.TIME: "times",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", metavar="PREDICTIONS", help="CSV, TSV, JSON Lines or Parquet; - for stdin")
    add("--labels", help="a second file, with the labels, joined by id")

    add = parser.add_argument_group("the monitor").add_argument
    add("--window", type=_window, help="outcomes, or a span such as 15m (default: up to 5000)")
    add("--by", action="append", default=[], metavar="COLUMN", help="slice by this; repeatable")
    add("--positive", metavar="VALUE", help="the positive class (default: 1, true or yes)")
    add("--cost", type=_costs, metavar="fp=1,fn=5", help="the cost of each kind of outcome")
    add("--threshold", type=_share, default=0.5, help="the score that is positive (default: 0.5)")
    add("--reference", type=_share, metavar="RECALL", help="the recall to expect (default: learnt)")
    add("--tolerance", type=_share, help="the fall in recall that is not worth an alarm")
    add("--default-label", metavar="VALUE", help="the label of a prediction that has none")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--report", type=Path, metavar="OUT.html", help="write a report with charts")
    add(
        "--fail-under",
        type=_floors,
        action="extend",
        default=[],
        metavar="recall=0.8",
        help="exit with 1 if an all-time figure is lower, or undefined",
    )
    add("--fail-on-alarm", action="store_true", help="exit with 1 if the alarm ever opens")

    reading = parser.add_argument_group("reading the files")
    add = reading.add_argument
    for role, content in _CONTENTS.items():
        add(role.flag, metavar="COLUMN", help=f"the column of {content}")
    add("--label-id", metavar="COLUMN", help="the label file's column of ids, if it differs")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="do not take this column")
    add("--classes", type=_items, default=(), metavar="A,B,C", help="any other value is a bad row")
    add_order = reading.add_mutually_exclusive_group().add_argument
    add_order("--day-first", action="store_const", const=True, help="01/02 is 1 February")
    add_order(
        "--month-first", action="store_const", const=False, dest="day_first", help="or 2 January"
    )
    add("--time-format", type=_time_format, help="s, ms, us, ns, excel or a strptime pattern")
    add("--encoding", type=_encoding, help="if it is not UTF-8, UTF-16 or Windows-1252")
    add("--skip-bad-rows", action="store_true", help="count unreadable rows and go on")
    add("--drop-duplicates", action="store_true", help="in one file, keep each id's first row")


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        raise CommandError(
            f'{missing[0]} is not installed. In the streameval clone, run: pip install ".[replay]"'
        )
    from streameval.replay.output.json_document import as_json
    from streameval.replay.output.terminal import as_text
    from streameval.replay.run import replay

    _check_paths(arguments)
    try:
        findings = replay(_settings(arguments))
    except ReplayError as error:
        raise CommandError(error) from None
    if arguments.report:
        _write_report(findings, arguments.report)
    text = as_json(findings) if arguments.json else as_text(findings)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    failures = _failures(findings, arguments)
    for failure in failures:
        print(f"streameval replay: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _settings(arguments: argparse.Namespace) -> ReplaySettings:
    return ReplaySettings(
        predictions=arguments.predictions,
        labels=arguments.labels,
        encoding=arguments.encoding,
        columns={role: name for role in Role if (name := getattr(arguments, role))},
        label_id=arguments.label_id,
        ignore=tuple(arguments.ignore),
        classes=arguments.classes,
        positive=arguments.positive,
        default_label=arguments.default_label,
        day_first=arguments.day_first,
        time_format=arguments.time_format,
        skip_bad_rows=arguments.skip_bad_rows,
        drop_duplicates=arguments.drop_duplicates,
        window=arguments.window,
        by=tuple(arguments.by),
        costs=arguments.cost,
        threshold=arguments.threshold,
        reference=arguments.reference,
        tolerance=arguments.tolerance,
    )


def _check_paths(arguments: argparse.Namespace) -> None:
    if arguments.predictions == arguments.labels == "-":
        raise CommandError("only one of the two files can come from standard input.")
    if (report := arguments.report) is None:
        return
    try:
        if report.is_dir() or not report.parent.is_dir():
            raise CommandError(f"--report {report} must name a file in a directory that exists.")
        for path in map(Path, filter(None, [arguments.predictions, arguments.labels])):
            if report.exists() and path.exists() and report.samefile(path):
                raise CommandError(f"--report {report} would overwrite the log.")
    except OSError as error:
        raise CommandError(f"cannot use {error.filename}: {error.strerror}") from None


def _write_report(findings: "Findings", path: Path) -> None:
    from streameval.replay.output.report import as_html

    try:
        path.write_text(as_html(findings), encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _failures(findings: "Findings", arguments: argparse.Namespace) -> list[str]:
    failures = []
    for name, floor in arguments.fail_under:
        if math.isnan(value := findings.value(name)):
            failures.append(f"{name} is undefined, so it does not reach {floor:g}.")
        elif value < floor:
            failures.append(f"{name} is {value:.9g}, under {floor:g}.")
    if arguments.fail_on_alarm and findings.alarms:
        failures.append(f"the recall alarm opened at row {findings.alarms[0].opened.row}.")
    return failures


def _window(text: str) -> int | str:
    try:
        if not text.isdecimal():
            parse_duration(text)
            return text
        if int(text) > 0:
            return int(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected a number of outcomes, or a span such as 90s, 15m or 7d, not {text!r}"
    )


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number, not {text!r}")


def _share(text: str) -> float:
    if not 0 <= (value := _number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return value


def _items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(","))


def _pairs(text: str, names: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in _items(text):
        name, equals, value = (part.strip() for part in item.lower().partition("="))
        if not equals or name not in names or name in pairs:
            raise argparse.ArgumentTypeError(
                f"expected NAME=NUMBER, once each, for any of {', '.join(names)}; not {item!r}"
            )
        pairs[name] = value
    return pairs


def _costs(text: str) -> dict[str, float]:
    return {name: _number(value) for name, value in _pairs(text, OUTCOMES).items()}


def _floors(text: str) -> list[tuple[str, float]]:
    return [(name, _share(value)) for name, value in _pairs(text, _FLOORS).items()]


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
