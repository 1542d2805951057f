"""Find a method by its name."""

import importlib
import pkgutil
from typing import Any

from pydantic import ValidationError

from rnfl_ray import methods
from rnfl_ray.core.errors import UsageError
from rnfl_ray.methods.base import Method


def method_types() -> dict[str, type[Method]]:
    """Every named subclass of `Method` in the modules of this package."""
    return {name: kind for module in _modules() for name, kind in _methods_in(module).items()}


def make_method(name: str, settings: dict[str, Any]) -> Method:
    kind = _method_type(name)
    try:
        return kind(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(
            f"The setting {problem['loc'][0]!r} of {name}: {problem['msg']}. "
            f"Its settings are: {', '.join(kind.settings_type.model_fields)}."
        ) from None


def _method_type(name: str) -> type[Method]:
    # The module that is named like the method comes first, which saves importing all the others.
    for module in sorted(_modules(), key=lambda module: module != name.replace("-", "_")):
        if kind := _methods_in(module).get(name):
            return kind
    known = ", ".join(sorted(method_types()))
    raise UsageError(f"There is no method {name!r}. Use one of: {known}.")


def _modules() -> list[str]:
    return [listed.name for listed in pkgutil.iter_modules(methods.__path__)]


def _methods_in(module: str) -> dict[str, type[Method]]:
    values = vars(importlib.import_module(f"{methods.__name__}.{module}")).values()
    kinds = [value for value in values if isinstance(value, type) and issubclass(value, Method)]
    return {kind.name: kind for kind in kinds if hasattr(kind, "name")}
