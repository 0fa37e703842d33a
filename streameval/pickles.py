"""Keeps the pickles of earlier releases loading, although modules move and classes gain fields."""

import sys
from dataclasses import MISSING, fields
from types import ModuleType
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def keep_old_path(module: str, cls: type) -> None:
    """Let pickle find a class in the module where an earlier release had it."""
    while "." in module:
        vars(sys.modules.setdefault(module, ModuleType(module)))[cls.__name__] = cls
        module = module.rpartition(".")[0]


def may_gain_fields(cls: Class) -> Class:
    """For a frozen dataclass with slots, whose pickle is a bare list of its fields' values.

    A new field goes last and has a default, which an older pickle then gets.
    """

    def restore(self: Any, state: list[Any]) -> None:
        for position, field in enumerate(fields(self)):
            value = state[position] if position < len(state) else field.default
            if value is MISSING and field.default_factory is not MISSING:
                value = field.default_factory()
            object.__setattr__(self, field.name, value)

    cls.__setstate__ = restore  # type: ignore[attr-defined]
    return cls
