"""`streameval replay`: run a prediction log through a monitor."""

import argparse
import math
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streameval.cli import logs, output, stored
from streameval.cli.output import CommandError
from streameval.durations import parse_duration
from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.costs import Costs
from streameval.replay.options import Role

if TYPE_CHECKING:
    from streameval.replay.findings import Findings

_FLOORS = (
    "accuracy",
    "precision",
    "recall",
    "f1",
    "specificity",
    "balanced_accuracy",
    "mcc",
    "roc_auc",
    "average_precision",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", nargs="+", metavar="PREDICTIONS", help=logs.FORMATS)
    add("--labels", action="append", help="a file or folder of labels, joined by id; repeatable")

    add_monitor_arguments(parser, "the monitor")
    stored.add_store_arguments(parser)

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

    add = logs.add_reading_arguments(parser, list(Role)).add_argument
    add("--label-id", metavar="COLUMN", help="the label file's column of ids, if it differs")
    add("--drop-duplicates", action="store_true", help="in one file, keep each id's first row")


def add_monitor_arguments(parser: argparse.ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add("--window", type=_window, help="outcomes, or a span such as 15m (default: up to 5000)")
    add("--by", action="append", default=[], metavar="COLUMN", help="slice by this; repeatable")
    add("--classes", type=_items, default=(), metavar="A,B,C", help="any other value is a bad row")
    add("--positive", metavar="VALUE", help="the positive class (default: 1, true or yes)")
    add(
        "--cost",
        type=_costs,
        dest="costs",
        metavar="fp=1,fn=15+amount",
        help="the cost of each kind of outcome",
    )
    add("--threshold", type=_share, default=0.5, help="the score that is positive (default: 0.5)")
    add("--reference", type=_share, metavar="RECALL", help="the recall to expect (default: learnt)")
    add("--tolerance", type=_share, help="the fall in recall that is not worth an alarm")
    add("--default-label", metavar="VALUE", help="the label of a prediction that has none")

    add = parser.add_argument_group("late labels").add_argument
    add("--feedback", choices=("sampled", "reported"), help="how labels come, if not for all")
    add("--label-timeout", type=_span, metavar="SPAN", help="the longest wait (default: 7d)")
    add("--relabel", action="store_true", help="a later label for an id replaces the earlier")


def run(arguments: argparse.Namespace) -> int:
    logs.require_extra()
    from streameval.replay.output.json_document import as_json
    from streameval.replay.output.report import as_html
    from streameval.replay.output.words import as_text
    from streameval.replay.run import replay

    _check_paths(arguments)
    _check_flags(arguments)
    findings = replay(logs.options_from(arguments))
    if arguments.report:
        output.write_report(arguments.report, as_html(findings))
    output.show(as_json(findings) if arguments.json else as_text(findings))
    failures = _failures(findings, arguments)
    for failure in failures:
        print(f"streameval replay: {failure}", file=sys.stderr)
    return 1 if failures else 0


def check_costs(arguments: argparse.Namespace) -> None:
    if arguments.costs and arguments.costs.per_unit_amount and not arguments.amount:
        raise CommandError("a --cost by amount needs --amount COLUMN.")


def _check_flags(arguments: argparse.Namespace) -> None:
    check_costs(arguments)
    if arguments.label is not None and not arguments.labels:
        raise CommandError("--label VALUE is for the rows of --labels FILE.")
    if arguments.store or arguments.model:
        stored.settle_store(arguments)


def _check_paths(arguments: argparse.Namespace) -> None:
    paths = [*arguments.predictions, *(arguments.labels or ())]
    if paths.count("-") > 1:
        raise CommandError("only one of the files can come from standard input.")
    if (report := arguments.report) is None:
        return
    try:
        if report.is_dir() or not report.parent.is_dir():
            raise CommandError(f"--report {report} must name a file in a directory that exists.")
        for path in map(Path, paths):
            if report.exists() and path.exists() and report.samefile(path):
                raise CommandError(f"--report {report} would overwrite the log.")
    except OSError as error:
        raise CommandError(f"cannot use {error.filename}: {error.strerror}") from None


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
    with suppress(ValueError):
        if text.isdecimal() and int(text) > 0:
            return int(text)
        parse_duration(text)
        return text
    raise argparse.ArgumentTypeError(
        f"expected a number of outcomes, or a span such as 90s, 15m or 7d, not {text!r}"
    )


def _span(text: str) -> str:
    try:
        parse_duration(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a span such as 60d, not {text!r}") from None
    return text


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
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


def _costs(text: str) -> Costs:
    """Parse costs, each a sum of numbers and multiples of `amount`: `15+0.5*amount`."""
    fixed: dict[str, Any] = {}
    per_unit: dict[str, float] = {}
    for name, formula in _pairs(text, OUTCOMES).items():
        for term in re.split(r"(?<=[^e*])(?=[+-])", re.sub(r"\s*([-+*])\s*", r"\1", formula)):
            multiple, amounts = re.subn(r"\bamount\b", "1", term, count=1)
            costs = per_unit if amounts else fixed
            costs[name] = costs.get(name, 0) + math.prod(map(_number, multiple.split("*")))
    return Costs(**fixed, per_unit_amount=per_unit)


def _floors(text: str) -> list[tuple[str, float]]:
    return [(name, _share(value)) for name, value in _pairs(text, _FLOORS).items()]
