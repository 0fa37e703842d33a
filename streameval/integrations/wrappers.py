"""Wrappers that record what a predictor returns, and otherwise stay out of the way."""

import copy
import functools
import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from streameval.integrations.calls import (
    METHODS,
    PROBABILITY_METHODS,
    CallRecorder,
    RecordedMethod,
    Tags,
    recorder_of,
)
from streameval.integrations.labels import LabelRecorder, LabelTargets
from streameval.integrations.mismatches import mismatches
from streameval.integrations.target import Target
from streameval.values import shown

# Python looks these up on the type, where `__getattr__` cannot pass them on.
SPECIAL_METHODS = ("__call__", "__len__", "__getitem__", "__setitem__", "__iter__", "__contains__")
# Modules that pickle a model to run it in a worker, rather than to save it.
SENDERS = re.compile(r"cloudpickle|loky|^multiprocessing\.|^distributed\.")

AnyTarget = Target | LabelTargets


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of `wrap`. `methods` has every method that is recorded."""

    returns: str
    extract: Callable[[Any], Any] | None
    methods: frozenset[str]


def wrap(
    target: AnyTarget,
    predictor: Any,
    returns: str,
    extract: Callable[[Any], Any] | None,
    methods: Iterable[str],
) -> Any:
    options = _checked_options(predictor, returns, extract, methods)
    predictor = _unwrapped(predictor, target)
    is_function = inspect.isroutine(predictor) or isinstance(predictor, functools.partial)
    model, method = predictor, ""
    bare = inspect.unwrap(predictor, stop=lambda each: not _is_ours(each))
    if inspect.ismethod(bare):
        model, method = bare.__self__, bare.__name__
    called = (
        {method} if is_function else {name for name in options.methods if hasattr(predictor, name)}
    )
    for message in mismatches(model, target.settings, bool(called & PROBABILITY_METHODS)):
        target.log.warn(message, message)
    if is_function:
        return _recorded(predictor, target, options, model, method)
    return _proxy_of(predictor, target, options)


def _checked_options(predictor: Any, returns: str, extract: Any, methods: Iterable[str]) -> Options:
    if returns not in ("class", "score", "logits"):
        raise ValueError(f"returns must be 'class', 'score' or 'logits', not {shown(returns)}")
    if extract is not None and not callable(extract):
        raise ValueError(f"extract must be a function of the result, not {shown(extract)}")
    names = [methods] if isinstance(methods, str) else list(methods or ())
    for name in names:
        if not isinstance(name, str) or not callable(getattr(predictor, name, None)):
            raise ValueError(
                f"methods names {shown(name)}, but {shown(predictor)} has no such method"
            )
    if isinstance(predictor, type) or not (names or any(hasattr(predictor, m) for m in METHODS)):
        raise TypeError(
            f"cannot wrap {shown(predictor)}: expected a function, or a model with predict, "
            "predict_proba, predict_one or predict_proba_one; name any other with methods="
        )
    return Options(returns, extract, METHODS.union(names))


def _unwrapped(predictor: Any, target: AnyTarget) -> Any:
    """Takes off this monitor's earlier wrapper, or a notebook's rerun would count twice."""
    if _is_ours(predictor) or issubclass(type(predictor), _Proxy):
        earlier = predictor._streameval[0]
        if earlier is None or earlier.name == target.name:
            return predictor.__wrapped__
    return predictor


def _is_ours(function: Any) -> bool:
    """Whether it is a wrapper, and not a decorator to which `functools.wraps` copied the mark."""
    mark = vars(function).get("_streameval") if inspect.isfunction(function) else None
    return mark is not None and mark[1] is function.__code__


def _inner_needs(function: Any) -> tuple[list[str] | None, bool]:
    """The slice names of any wrappers that a function leads to, and whether one has a shadow."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.ismethod(function) and issubclass(type(function.__self__), _Proxy):
        function = RecordedMethod("__call__", _recorded_method).of(function.__self__)
    passes_on = inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_VARKEYWORDS
    mark = vars(function).get("_streameval") if passes_on else None
    return (None, False) if mark is None else mark[2]


def _part(by: Any, names: list[str]) -> Any:
    """What one of several monitors takes of `prediction_by`."""
    with suppress(Exception):  # that monitor then says what is wrong with the whole
        return {name: by[name] for name in names} or None
    return by


def _recorded(
    function: Callable[..., Any],
    target: AnyTarget | None,
    options: Options,
    model: Any,
    method: str,
) -> Callable[..., Any]:
    """The function's wrapper. It is not compiled, as frameworks expect a plain function."""
    kind = LabelRecorder if isinstance(target, LabelTargets) else CallRecorder
    # Not its bound method, which would not survive being pickled.
    recorder = recorder_of(kind, target, model, method, options.returns, options.extract)
    names = [] if target is None or target.slice_values else list(target.settings.by)
    has_shadow = target is not None and target.settings.shadow is not None
    inner_names, inner_has_shadow = _inner_needs(function)

    def with_inner(tags: Tags, kwargs: dict[str, Any]) -> Tags:
        """Hand another monitor's wrapper the tags that it needs, and return those for this one."""
        prediction_id, ids, amount, amounts, by, shadow, shadows = tags
        kwargs |= {
            "prediction_id": prediction_id,
            "prediction_ids": ids,
            "prediction_amount": amount,
            "prediction_amounts": amounts,
            "prediction_by": _part(by, inner_names or []),
        }
        if inner_has_shadow:
            kwargs |= {"prediction_shadow": shadow, "prediction_shadows": shadows}
            if not has_shadow:
                shadow = shadows = None
        return prediction_id, ids, amount, amounts, _part(by, names), shadow, shadows

    share_tags = None if inner_names is None else with_inner

    def plain(
        *args: Any,
        prediction_id: Any = None,
        prediction_ids: Any = None,
        prediction_amount: Any = None,
        prediction_amounts: Any = None,
        prediction_by: Any = None,
        prediction_shadow: Any = None,
        prediction_shadows: Any = None,
        **kwargs: Any,
    ) -> Any:
        tags: Tags = (
            prediction_id,
            prediction_ids,
            prediction_amount,
            prediction_amounts,
            prediction_by,
            prediction_shadow,
            prediction_shadows,
        )
        if share_tags is not None:
            tags = share_tags(tags, kwargs)
        result = function(*args, **kwargs) if kwargs else function(*args)  # which copies no dict
        if type(result) is CoroutineType:
            return record_later(result, tags, args)
        recorder.record(result, tags, args)
        return result

    async def record_later(pending: Awaitable[Any], tags: Tags, args: tuple[Any, ...]) -> Any:
        result = await pending
        recorder.record(result, tags, args)
        return result

    # Frameworks ask whether a function is async before they call it.
    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    wrapper = asynchronous if inspect.iscoroutinefunction(function) else plain
    functools.update_wrapper(wrapper, function)
    needs = [*names, *(inner_names or ())], has_shadow or inner_has_shadow
    vars(wrapper)["_streameval"] = target, wrapper.__code__, needs
    return wrapper


class _Proxy:
    """Stands in for a model. The model's own calls to itself are not seen, so none counts twice."""

    __slots__ = ("__weakref__", "__wrapped__", "_streameval", "_streameval_methods")

    def __init__(self, predictor: Any, target: AnyTarget | None, options: Options) -> None:
        object.__setattr__(self, "__wrapped__", predictor)
        object.__setattr__(self, "_streameval", (target, options))
        object.__setattr__(self, "_streameval_methods", {})

    def __getattr__(self, name: str) -> Any:
        if name in self._streameval[1].methods:
            return RecordedMethod(name, _recorded_method).of(self)
        attribute = getattr(self.__wrapped__, name)
        # Programs rely on `fit` to give the bare model, whose trial predictions must not count.
        may_chain = inspect.ismethod(attribute) and not name.startswith("_") and name != "fit"
        if may_chain and not inspect.iscoroutinefunction(attribute):
            return _ChainingMethod(self, attribute)
        return attribute

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance` holds, as river and scikit-learn check it
        return type(self.__wrapped__)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __str__(self) -> str:
        return str(self.__wrapped__)

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __copy__(self) -> Any:
        return type(self)(copy.copy(self.__wrapped__), *self._streameval)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return type(self)(copy.deepcopy(self.__wrapped__, memo), *self._streameval)

    def __reduce_ex__(self, protocol: object) -> Any:
        """A worker gets a wrapper. A model file gets the bare model, and needs no streameval."""
        target, options = self._streameval
        if SENDERS.search(sys._getframe(1).f_globals.get("__name__", "")):
            return _proxy_of, (self.__wrapped__, target, options)
        if target is not None:
            target.log.warn(
                "pickled",
                "a wrapped model was pickled, and will load as the bare model, which records "
                "nothing; wrap it after loading",
            )
        return copy.copy, (self.__wrapped__,)


def _proxy_of(model: Any, target: AnyTarget | None, options: Options) -> Any:
    kind: type = type(model)
    called = frozenset(name for name in options.methods if hasattr(model, name))
    return _proxy_type(kind, called)(model, target, options)


def _recorded_method(proxy: _Proxy, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    target, options = proxy._streameval
    return _recorded(method, target, options, proxy.__wrapped__, name)


class _ChainingMethod:
    # A model's method, except that where it returns the model, as `eval` and `to` do, this
    # returns the wrapper. It has no docstring, as `__doc__` is the method's.

    __slots__ = ("__wrapped__", "_proxy")

    def __init__(self, proxy: _Proxy, method: Any) -> None:
        self._proxy = proxy
        self.__wrapped__ = method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.__wrapped__(*args, **kwargs)
        return self._proxy if result is self._proxy.__wrapped__ else result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return self.__wrapped__.__doc__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(other == self.__wrapped__)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.__wrapped__.__reduce__()


@functools.lru_cache(maxsize=256)
def _proxy_type(kind: type, methods: frozenset[str]) -> type:
    def forwarder(name: str) -> Callable[..., Any]:
        if name in methods:
            get = RecordedMethod(name, _recorded_method).of
            return lambda self, /, *args, **kwargs: get(self)(*args, **kwargs)
        return lambda self, /, *args, **kwargs: self.__getattr__(name)(*args, **kwargs)

    async def call_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await self.__getattr__("__call__")(*args, **kwargs)

    present = [name for name in SPECIAL_METHODS if any(name in vars(base) for base in kind.__mro__)]
    members: dict[str, Any] = {name: forwarder(name) for name in present}
    # Python raises and catches an error on its way to `__getattr__`, which a descriptor spares.
    members |= {
        name: RecordedMethod(name, _recorded_method) for name in methods - {*SPECIAL_METHODS}
    }
    if inspect.iscoroutinefunction(kind.__call__):
        members["__call__"] = call_async
    return type(kind.__name__, (_Proxy,), {"__slots__": (), "__doc__": kind.__doc__, **members})
