"""Checks of the settings that go into a rule file or a dashboard."""

import re
from collections.abc import Iterable
from datetime import timedelta
from numbers import Real

from streameval.durations import parse_duration
from streameval.settings import RESERVED_LABELS

_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


def text(setting: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"{setting} must be a string that is not empty, not {value!r}")
    if any("\ud800" <= character <= "\udfff" for character in value):
        raise ValueError(f"{setting} must be valid Unicode, not {value!r}")
    return value


def optional_text(setting: str, value: object) -> str | None:
    return None if value is None else text(setting, value)


def fraction(setting: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{setting} must be above 0 and below 1, not {value!r}")
    return float(value)


def seconds(setting: str, value: str | timedelta) -> int:
    length = parse_duration(value, setting)
    if length % 1:
        raise ValueError(f"{setting} must be a whole number of seconds, not {value!r}")
    return int(length)


def label_names(setting: str, labels: Iterable[str]) -> tuple[str, ...]:
    if isinstance(labels, str):
        raise ValueError(f"{setting} must be a list of label names, such as [{labels!r}]")
    unique = tuple(dict.fromkeys(labels))
    for label in unique:
        if not isinstance(label, str) or not _LABEL_NAME.fullmatch(label):
            raise ValueError(f"{setting}: {label!r} is not a Prometheus label name")
        if label in RESERVED_LABELS:
            raise ValueError(f"{setting}: the label {label!r} already has a meaning here")
    return unique
