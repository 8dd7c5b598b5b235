"""`get_params` and `set_params`, by which scikit-learn searches a kernel's or a loss's settings."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Self
from weakref import WeakValueDictionary

from formulations.errors import InputError

_FROZEN: WeakValueDictionary[int, Parametrised] = WeakValueDictionary()  # by id


class Parametrised:
    """Its parameters are its constructor's arguments, each kept under its own name.

    `set_params` works in place, as scikit-learn requires. So a model keeps a `frozen` copy.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, those of a part too, as in `kernel__gamma`."""
        names = inspect.signature(type(self)).parameters
        if not all(hasattr(self, name) for name in names):
            return {}  # the constructor could not be called again
        params = {name: getattr(self, name) for name in names}
        for name, part in list(params.items()):
            if deep and isinstance(part, Parametrised):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters, with the constructor's checks. A changed part is replaced."""
        if id(self) in _FROZEN:
            raise InputError(f"{self!r} belongs to a model, which is immutable. Use model.replace.")
        vars(self).update(vars(self.with_params(**params)))
        return self

    def with_params(self, **params: Any) -> Self:
        """A copy with these parameters changed."""
        if not params:
            return self
        own, nested = self.get_params(deep=False), dict[str, dict[str, Any]]()
        for key, value in sorted(params.items()):  # a part comes before its parameters
            name, _, rest = key.partition("__")
            if name not in own or (rest and not isinstance(own[name], Parametrised)):
                known = ", ".join(self.get_params()) or "none"
                raise InputError(f"{self!r} has no parameter {key!r}. It has {known}.")
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                own[name] = value
        own |= {name: own[name].with_params(**changes) for name, changes in nested.items()}
        return type(self)(**own)

    def frozen(self) -> Self:
        """A copy that `set_params` cannot reach, nor any of its parts."""
        if id(self) in _FROZEN:
            return self
        twin = copy.copy(self)
        parts = {name: v.frozen() for name, v in vars(self).items() if isinstance(v, Parametrised)}
        vars(twin).update(parts)
        _FROZEN[id(twin)] = twin
        return twin

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)
