"""Load components (families, designs, methods and metrics) from the modules that declare them."""

from collections.abc import Iterable
from importlib import import_module


def load_components[T](package: str, module_names: Iterable[str], base_class: type[T]) -> list[T]:
    """Import the modules `module_names` of `package`, and concatenate their `COMPONENTS` lists.

    Raise `TypeError` if a component is not an instance of `base_class`.
    """
    components = [
        component
        for module_name in module_names
        for component in import_module(f"{package}.{module_name}").COMPONENTS
    ]
    for component in components:
        if not isinstance(component, base_class):
            raise TypeError(f"{component!r} is not a {base_class.__name__}")
    return components
