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
    found = {}
    for listed in pkgutil.iter_modules(methods.__path__):
        module = importlib.import_module(f"{methods.__name__}.{listed.name}")
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, Method) and hasattr(value, "name"):
                found[value.name] = value
    return found


def make_method(name: str, settings: dict[str, Any]) -> Method:
    known = method_types()
    if name not in known:
        raise UsageError(f"There is no method {name!r}. Use one of: {', '.join(sorted(known))}.")
    try:
        return known[name](settings)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(
            f"The setting {problem['loc'][0]!r} of {name}: {problem['msg']}. "
            f"Its settings are: {', '.join(known[name].settings_type.model_fields)}."
        ) from None
