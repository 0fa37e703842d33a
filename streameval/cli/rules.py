"""`streameval rules`: print a Prometheus rule file."""

import argparse
import inspect
import re
import sys

from streameval.cli.output import CommandError
from streameval.prometheus.rules import alert_rules

_PARAMETERS = inspect.signature(alert_rules).parameters
_SETTINGS = {
    "model": (str, "NAME", "watch only this monitor (default: every monitor)"),
    "job": (str, "NAME", "watch only this scrape job"),
    "min_recall": (float, "SHARE", "alert when recall is under this floor (default: no floor)"),
    "window": (str, "LABEL", "where the floor applies, such as 15m (default: each rolling window)"),
    "confidence": (float, "SHARE", "how sure it must be that a share is past its limit"),
    "max_abstention_rate": (float, "SHARE", "of calls on which the model may abstain"),
    "min_match_rate": (float, "SHARE", "of labels that must find their prediction"),
    "label_silence": (
        str,
        "DURATION",
        "how long labels may stay away (default: 1h, or 3d with feedback)",
    ),
    "wait": (str, "DURATION", "how long a condition must last; an open alarm does not wait"),
    "period": (str, "DURATION", "over which abstentions, matches and errors are counted"),
    "max_gap": (str, "DURATION", "how long a replica that misses scrapes keeps its last values"),
    "forget_after": (str, "DURATION", "how long a vanished monitor keeps its alerts"),
    "interval": (str, "DURATION", "how often the rules are evaluated"),
    "runbook_url": (str, "URL", "where you publish docs/runbook.md"),
    "format": (str, "FORMAT", "prometheus, or prometheusrule for the Prometheus Operator"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (kind, metavar, meaning) in _SETTINGS.items():
        default = _PARAMETERS[name].default
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=default,
            metavar=metavar,
            help=meaning if default is None else f"{meaning} (default: {default})",
        )
    add_target_arguments(parser)
    _add_list(parser, "--label", "labels", "NAME=VALUE", "a label for every alert")


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags on which the rules and the dashboard must agree."""
    for flag, name, meaning in (
        ("--group-by", "group_by", "separates deployments"),
        ("--replica-label", "replica_labels", "differs between replicas"),
    ):
        _add_list(parser, flag, name, "LABEL", f"a target label that {meaning}")


def _add_list(
    parser: argparse.ArgumentParser, flag: str, name: str, metavar: str, meaning: str
) -> None:
    text = f"{meaning}; may be repeated"
    parser.add_argument(flag, dest=name, action="append", default=[], metavar=metavar, help=text)


def run(arguments: argparse.Namespace) -> int:
    settings = {name: getattr(arguments, name) for name in _PARAMETERS}
    settings["labels"] = dict(map(_name_and_value, arguments.labels))
    try:
        sys.stdout.write(alert_rules(**settings))
    except ValueError as error:
        message = re.sub(r"\b[a-z]+_[a-z_]+\b", _as_flag, str(error))
        raise CommandError(message) from error
    return 0


def _as_flag(word: re.Match[str]) -> str:
    return f"--{word[0].replace('_', '-')}" if word[0] in _SETTINGS else word[0]


def _name_and_value(label: str) -> tuple[str, str]:
    name, equals, value = label.partition("=")
    if not equals:
        raise CommandError(f"--label takes NAME=VALUE, not {label!r}")
    return name, value
