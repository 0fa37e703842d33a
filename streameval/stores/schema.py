"""A monitor's classes and slice names as a store keeps them. Both only grow."""

import ast
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple, Self

from streameval import codes
from streameval.event import MISSING_VALUE, OTHER_VALUE, SliceKey
from streameval.inputs.slicing import slice_id
from streameval.settings import MAX_CLASSES, MAX_SLICE_NAMES, Settings
from streameval.stores.format import decode_schema, encode_schema
from streameval.stores.store import Refused


@dataclass(frozen=True)
class Schema:
    """What stored counts mean. A class or a slice name keeps its position for good."""

    classes: tuple[str, ...]
    names: tuple[str, ...]
    positive: int
    by: tuple[str, ...]
    dropped: tuple[int, ...] = ()
    """Positions in `by`."""
    first_shape: tuple[int, ...] = ()
    """The `shape` that the monitor began with, once that has changed."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        classes = tuple(map(_identity, settings.classes))
        positive = settings.index_of(settings.positive)
        return cls(classes, settings.task().names, positive, settings.by)

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = decode_schema(text).fields
            classes, names = tuple(fields["classes"]), tuple(fields["names"])
            if not max(2, fields["positive"] + 1) <= len(classes) == len(names) <= MAX_CLASSES:
                raise ValueError("its classes are out of range")
            changes = (tuple(fields.get(key, ())) for key in ("dropped", "first_shape"))
            positive = max(int(fields["positive"]), codes.NONE)
            return cls(classes, names, positive, tuple(fields["by"]), *changes)
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"it is corrupt: a monitor's schema is unreadable ({error})") from None

    def to_json(self, version: int) -> str:
        fields = asdict(self)
        if not self.first_shape:
            del fields["dropped"], fields["first_shape"]
        return encode_schema(fields, version)

    @property
    def version_needed(self) -> int:
        return 3 if self.first_shape else 1

    @property
    def shape(self) -> tuple[int, ...]:
        """How many classes and slice names there are, counting the dropped ones."""
        return len(self.classes), len(self.by)

    @cached_property
    def values(self) -> tuple[Hashable, ...]:
        """The classes as the service has them, as far as their text tells."""
        return tuple(map(_class, self.classes))

    @cached_property
    def slice_names(self) -> dict[str, int]:
        """The names in use, with their positions."""
        return {name: at for at, name in enumerate(self.by) if at not in self.dropped}

    def slice_key(self, named: Mapping[str, str]) -> SliceKey:
        """The slice with these values. Its id stays the same when the monitor gains a name."""
        values = [MISSING_VALUE] * len(self.by)
        for name, position in self.slice_names.items():
            values[position] = named.get(name, MISSING_VALUE)
        hashed, least = list(values), (self.first_shape or self.shape)[1]
        while len(hashed) > least and hashed[-1] == MISSING_VALUE:
            hashed.pop()
        is_other = set(named.values()) == {OTHER_VALUE}
        return SliceKey(codes.OTHER if is_other else slice_id(tuple(hashed)), tuple(values))

    def slice_values(self, key: int, stored: tuple[str, ...]) -> tuple[str, ...]:
        """A slice's value for each name in use, from those that it was stored with."""
        if key == codes.WHOLE or (len(stored) == len(self.by) and not self.dropped):
            return stored
        padding = (OTHER_VALUE if key == codes.OTHER else MISSING_VALUE,) * len(self.by)
        return tuple([(stored + padding)[position] for position in self.slice_names.values()])

    def require(self, stored: Self, name: str) -> None:
        """Refuse a process with this schema, unless it can share the stored monitor."""
        for what, theirs, ours in (
            ("classes", stored.classes, self.classes),
            ("the positive class", [stored._positive_text()], [self._positive_text()]),
            ("slice names", [*map(repr, stored.slice_names)], [*map(repr, self.by)]),
        ):
            if not (set(theirs) <= set(ours) or set(ours) <= set(theirs)):
                form = "{}" if what == "the positive class" else "[{}]"
                held, given = (form.format(", ".join(each)) for each in (theirs, ours))
                raise Refused(
                    f"it holds {name!r} with {what} {held}, and this monitor has {given}. Classes "
                    "and slice names can only be added; to take the stored ones, use "
                    "Monitor.open(name, store), or else use another name"
                )

    def grown(self, own: Self, *, revive: bool) -> Self:
        """With a process's classes and slice names added. Only `revive` adds a dropped name."""
        known, taken = set(self.classes), self.slice_names if revive else self.by
        added = [at for at, each in enumerate(own.classes) if each not in known]
        by = tuple(name for name in own.by if name not in taken)
        if not (added or by):
            return self
        classes = self.classes + tuple(own.classes[at] for at in added)
        names = self.names + tuple(own.names[at] for at in added)
        if len(classes) > MAX_CLASSES or len(self.slice_names) + len(by) > MAX_SLICE_NAMES:
            raise Refused(
                f"with this process's, the monitor would have over {MAX_CLASSES:,} classes or "
                f"{MAX_SLICE_NAMES} slice names"
            )
        names = names if len(set(names)) == len(names) else classes
        return replace(self._changed(), classes=classes, names=names, by=self.by + by)

    def without_name(self, name: str) -> Self:
        return replace(self._changed(), dropped=(*self.dropped, self.slice_names[name]))

    def _changed(self) -> Self:
        return replace(self, first_shape=self.first_shape or self.shape)

    def _positive_text(self) -> str:
        return "None" if self.positive < 0 else self.classes[self.positive]


def _identity(value: Hashable) -> str:
    """Text that is the same for equal classes, in any process."""
    if isinstance(value, Unparsed):
        return value.text
    if isinstance(value, str):
        return repr(str.__str__(value))
    if isinstance(value, Real):
        return repr(float(value)) if value % 1 else repr(value.__floor__())
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_identity, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_identity, value)) + ")"
    return str(value)


def _class(identity: str) -> Hashable:
    """The value with this identity or, for one that has no literal, its text."""
    with suppress(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(identity)
        if isinstance(value, str | int | float | bytes | tuple) and _identity(value) == identity:
            return value
    return Unparsed(identity)


class Unparsed(NamedTuple):
    """Stands for a stored class, such as a member of an enum, that only its program can make."""

    text: str

    def __repr__(self) -> str:
        return self.text
