"""A pytest plugin that marks each test that needs a server, so that `make quick` leaves it out.

A test needs one if it runs on Redis or PostgreSQL, or if it or its fixtures call, however
indirectly, one of the helpers that find a program or a port. Any other such test is marked by hand.
"""

import inspect
from functools import cache
from types import CodeType

import pytest

SERVER_PARAMETERS = {"redis", "valkey", "postgresql"}
SERVER_HELPERS = {"require_program", "free_port"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.Function) and _needs_server(item):
            item.add_marker("server")


def _needs_server(test):
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else ()
    if any(isinstance(each, str) and each.lower() in SERVER_PARAMETERS for each in parameters):
        return True
    fixtures = [each[-1].func for each in test._fixtureinfo.name2fixturedefs.values()]
    waiting, seen = [test.function, *fixtures], set()
    while waiting:
        helper = waiting.pop()
        if helper.__name__ in SERVER_HELPERS:
            return True
        if helper not in seen:
            seen.add(helper)
            waiting += _helpers_used_by(helper)
    return False


@cache
def _helpers_used_by(helper):
    """The functions and classes of the test suite that a function or a class names."""
    if inspect.isclass(helper):
        used = [*vars(helper).values(), *helper.__bases__]
    else:
        function = inspect.unwrap(helper)
        names = list(_names_in(function.__code__))
        used = [function.__globals__.get(name) for name in names]
        modules = [vars(each) for each in used if inspect.ismodule(each)]
        used += [module.get(name) for module in modules for name in names]
    definitions = [each for each in used if inspect.isfunction(each) or inspect.isclass(each)]
    return [each for each in definitions if str(each.__module__).startswith("tests.")]


def _names_in(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
