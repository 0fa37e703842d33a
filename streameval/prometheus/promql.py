"""PromQL written as Python expressions, so that quoting and precedence are settled in one place.

>>> hits, misses = select("hits", equal("model", 'say "hi"')), select("misses")
>>> print(hits / (hits + misses) < 0.8)
hits{model="say \\"hi\\""} / (hits{model="say \\"hi\\""} + misses) < 0.8
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

_SET, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(6)  # from the loosest binding up
_LINE_WIDTH = 90


@dataclass(frozen=True, slots=True)
class Query:
    """An expression. As in PromQL, a comparison keeps the series on its left that pass it."""

    text: str
    binding: int = _ATOM

    def __str__(self) -> str:
        return self.text

    def on_one_line(self) -> Query:
        """For a query so deep that its indentation would take it past a server's limit."""
        return Query(re.sub("\n *", " ", self.text), self.binding)

    def __add__(self, other: Query | float) -> Query:
        return self._apply("+", other, _SUM)

    def __sub__(self, other: Query | float) -> Query:
        return self._apply("-", other, _SUM)

    def __mul__(self, other: Query | float) -> Query:
        return self._apply("*", other, _PRODUCT)

    def __truediv__(self, other: Query | float) -> Query:
        return self._apply("/", other, _PRODUCT)

    def squared(self) -> Query:
        return self._apply("^", 2, _POWER)

    def share_of(self, total: Query, *, on: Iterable[str]) -> Query:
        """Divides several series by the one total that has the same `on` labels."""
        return self._apply(f"/ on ({', '.join(on)}) group_left ()", total > 0, _PRODUCT)

    def __lt__(self, other: Query | float) -> Query:
        return self._apply("<", other, _COMPARISON)

    def __le__(self, other: Query | float) -> Query:
        return self._apply("<=", other, _COMPARISON)

    def __gt__(self, other: Query | float) -> Query:
        return self._apply(">", other, _COMPARISON)

    def __ge__(self, other: Query | float) -> Query:
        return self._apply(">=", other, _COMPARISON)

    def equals(self, other: Query | float) -> Query:
        return self._apply("==", other, _COMPARISON)

    def and_(self, other: Query, *, on: Iterable[str] | None = None) -> Query:
        return self._apply("and", other, _SET, on)

    def or_(self, other: Query, *, on: Iterable[str] | None = None) -> Query:
        return self._apply("or", other, _SET, on)

    def unless(self, other: Query, *, on: Iterable[str] | None = None) -> Query:
        return self._apply("unless", other, _SET, on)

    def _apply(
        self, operator: str, other: Query | float, binding: int, on: Iterable[str] | None = None
    ) -> Query:
        if on is not None:
            operator += f" on ({', '.join(on)})"
        operand = other if isinstance(other, Query) else Query(f"{other:.12g}")
        # Set operators differ in precedence among themselves, which few readers remember.
        left = self._as_operand(bracketed_under=max(binding, _COMPARISON))
        right = operand._as_operand(bracketed_under=binding + 1)
        line = f"{left} {operator} {right}"
        return Query(line if _fits(line) else f"{left}\n{operator} {right}", binding)

    def _as_operand(self, bracketed_under: int) -> str:
        sprawls = self.binding < _ATOM and "\n" in self.text
        return _enclose("", self.text) if sprawls or self.binding < bracketed_under else self.text


@dataclass(frozen=True, slots=True)
class Grouping:
    """The labels that an aggregation keeps: these, or with `without` all but these."""

    labels: tuple[str, ...]
    without: bool = False

    def keeping(self, *labels: str) -> Grouping:
        if self.without:
            return Grouping(tuple(label for label in self.labels if label not in labels), True)
        return Grouping(tuple(dict.fromkeys(self.labels + labels)))

    def aggregate(self, operator: str, *arguments: Query | int) -> Query:
        clause = f" {'without' if self.without else 'by'} ({', '.join(self.labels)}) "
        return call(operator + clause if self.labels else operator, *arguments)

    def sum(self, query: Query) -> Query:
        return self.aggregate("sum", query)

    def max(self, query: Query) -> Query:
        return self.aggregate("max", query)


def by(*labels: str) -> Grouping:
    return Grouping(labels)


def without(*labels: str) -> Grouping:
    return Grouping(tuple(dict.fromkeys(labels)), without=True)


def select(name: str, *matchers: str) -> Query:
    return Query(f"{name}{{{', '.join(matchers)}}}" if matchers else name)


def equal(label: str, value: str) -> str:
    return f"{label}={quote(value)}"


def unequal(label: str, value: str) -> str:
    return f"{label}!={quote(value)}"


def one_of(label: str, *values: str) -> str:
    if len(values) == 1:
        return equal(label, values[0])
    return f"{label}=~{quote('|'.join(map(re.escape, values)))}"


def call(function: str, *arguments: Query | str | float) -> Query:
    words = [quote(word) if isinstance(word, str) else str(word) for word in arguments]
    separator = ", " if _fits(", ".join(words)) else ",\n"
    return Query(_enclose(function, separator.join(words)))


def copy_label(query: Query, source: str, *, to: str) -> Query:
    return call("label_replace", query, to, "$1", source, "(?s)(.*)")


def set_label(query: Query, label: str, value: str) -> Query:
    return call("label_replace", query, label, value, "", "")


def over(function: str, selector: Query, span: str, *, offset: str | None = None) -> Query:
    """A function of each series' recent samples, such as `rate(selector[5m1ms])`.

    Prometheus 3 leaves out a sample at the very start of a range and 2 does not, unless the range
    is a moment longer. A span that Grafana fills in stays as it is.
    """
    span += "1ms" * (not span.startswith("$"))
    shift = f" offset {offset}" if offset else ""
    return Query(f"{function}({selector}[{span}]{shift})")


def quote(text: str) -> str:
    """A string literal. Every escape that JSON writes means the same in PromQL."""
    return json.dumps(text, ensure_ascii=False)


def _enclose(head: str, body: str) -> str:
    line = f"{head}({body})"
    # Not textwrap.indent, which also takes a U+2028 inside a literal for the end of a line.
    return line if _fits(line) else f"{head}(\n  " + body.replace("\n", "\n  ") + "\n)"


def _fits(line: str) -> bool:
    return len(line) <= _LINE_WIDTH and "\n" not in line
