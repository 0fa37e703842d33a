"""Wrappers that record what a predictor returns, and otherwise stay out of the way."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any

from streameval.integrations.outputs import Outputs, Tags
from streameval.integrations.target import Target
from streameval.values import shown

Record = Callable[[Any, Tags], None]

# Each method that predicts, and the method of `Outputs` that reads its result.
READERS = {
    "predict": "any_shape",
    "predict_many": "many",
    "predict_one": "one",
    "predict_proba": "distributions",
    "predict_proba_many": "distributions",
    "predict_proba_one": "one_distribution",
    "__call__": "any_shape",
}
# Python looks these up on the type, where `__getattr__` cannot pass them on.
SPECIAL_METHODS = ("__call__", "__len__", "__getitem__", "__setitem__", "__iter__", "__contains__")


def wrap(target: Target, predictor: Any, returns: str, extract: Any, methods: Any) -> Any:
    if returns not in ("class", "score"):
        raise ValueError(f"returns must be 'class' or 'score', not {shown(returns)}")
    if isinstance(predictor, type) or not any(hasattr(predictor, name) for name in READERS):
        raise TypeError(
            f"cannot wrap {shown(predictor)}: expected a function, or a model with predict, "
            "predict_proba, predict_one or predict_proba_one"
        )
    predictor = _unwrapped(predictor, target)
    if inspect.isroutine(predictor) or isinstance(predictor, functools.partial):
        outputs = Outputs(target, predictor, returns == "score")
        name = predictor.__name__ if inspect.ismethod(predictor) else ""
        reader = getattr(outputs, READERS.get(name, "any_shape"))
        return _watched(predictor, reader, target)
    kind: type = type(predictor)
    return _proxy_type(kind)(predictor, target, returns)


def _unwrapped(predictor: Any, target: Target) -> Any:
    """Running `model = monitor.wrap(model)` again, as notebooks do, must not count twice."""
    if inspect.isfunction(predictor) or issubclass(type(predictor), _Proxy):
        earlier, *rest = getattr(predictor, "_streameval", [None])
        # `functools.wraps` copies the mark to other people's decorators, which have to stay.
        is_ours = not inspect.isfunction(predictor) or rest == [id(predictor)]
        if earlier is not None and earlier.name == target.name and is_ours:
            return predictor.__wrapped__
    return predictor


def _watched(function: Callable[..., Any], record: Record, target: Target) -> Callable[..., Any]:
    def watched(
        *args: Any,
        prediction_id: Any = None,
        prediction_ids: Any = None,
        prediction_by: Any = None,
        **kwargs: Any,
    ) -> Any:
        result = function(*args, **kwargs)
        tags = prediction_id, prediction_ids, prediction_by
        if type(result) is CoroutineType:
            return _record_later(result, record, target, tags)
        try:
            record(result, tags)
        except Exception as error:
            target.report_fault(error)
        return result

    # Frameworks ask whether a function is async before they call it.
    async def watched_async(*args: Any, **kwargs: Any) -> Any:
        return await watched(*args, **kwargs)

    wrapper = watched_async if inspect.iscoroutinefunction(function) else watched
    functools.update_wrapper(wrapper, function)
    vars(wrapper)["_streameval"] = target, id(wrapper)
    return wrapper


async def _record_later(pending: Awaitable[Any], record: Record, target: Target, tags: Tags) -> Any:
    result = await pending
    try:
        record(result, tags)
    except Exception as error:
        target.report_fault(error)
    return result


class _Proxy:
    """Stands in for a model. The model's own calls to itself are not seen, so none counts twice."""

    __slots__ = ("__weakref__", "__wrapped__", "_streameval")

    def __init__(self, predictor: Any, target: Target, returns: str) -> None:
        object.__setattr__(self, "__wrapped__", predictor)
        object.__setattr__(self, "_streameval", (target, returns, {}))

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.__wrapped__, name)
        if name not in READERS:
            return attribute
        target, returns, methods = self._streameval
        if name not in methods or methods[name].__wrapped__ != attribute:
            outputs = Outputs(target, self.__wrapped__, returns == "score")
            methods[name] = _watched(attribute, getattr(outputs, READERS[name]), target)
        return methods[name]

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
        return type(self)(copy.copy(self.__wrapped__), *self._streameval[:2])

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return type(self)(copy.deepcopy(self.__wrapped__, memo), *self._streameval[:2])

    def __reduce_ex__(self, protocol: object) -> Any:
        """Pickles as the bare model: a model file must not hold a store's password."""
        return copy.copy, (self.__wrapped__,)


@functools.lru_cache(maxsize=256)
def _proxy_type(kind: type) -> type:
    def forwarder(name: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: self.__getattr__(name)(*args, **kwargs)

    async def call_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await self.__getattr__("__call__")(*args, **kwargs)

    present = [name for name in SPECIAL_METHODS if any(name in vars(base) for base in kind.__mro__)]
    members = {name: forwarder(name) for name in present}
    if inspect.iscoroutinefunction(kind.__call__):
        members["__call__"] = call_async
    return type(kind.__name__, (_Proxy,), {"__slots__": (), "__doc__": kind.__doc__, **members})
