"""Classes from outside the package: text sources, parts of the module network, and encoder families.

Settings name such a class, and never say where its code is. So nothing in a checkpoint can cause an import. Only
the caller does, with `import` or `--plugin`.
"""

import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError

_REGISTERED: dict[str, type] = {}


def register[Class: type](cls: Class) -> Class:
    """A decorator that lets settings name the class."""
    other = _REGISTERED.get(cls.__name__, cls)
    if other.__module__ != cls.__module__:
        raise UserError(f"Both {other.__module__} and {cls.__module__} register {cls.__name__}. Rename one.")
    _REGISTERED[cls.__name__] = cls
    return cls


def registered(name: str, base: type) -> Any:
    """The subclass of `base` that has this name."""
    if name not in _REGISTERED:
        raise UserError(
            f"The settings name the {base.__name__} {name}, which is not registered. "
            "Add --plugin FILE.py with the file that has that class, or import it in Python."
        )
    if not issubclass(_REGISTERED[name], base):
        raise UserError(f"{name} is no {base.__name__}. Derive it from that class, or name it in another setting.")
    return _REGISTERED[name]


def import_plugins(plugins: Iterable[str | PathLike[str]]) -> None:
    """Each is a .py file, which is imported under its own name, or an installed module's name."""
    for plugin in map(str, plugins):
        path = Path(plugin).expanduser().resolve() if plugin.endswith(".py") else None
        if path and not path.is_file():
            raise UserError(f"There is no plugin file {plugin}. Check the path.")
        if path and str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            module = import_module(path.stem if path else plugin)
        except ModuleNotFoundError as error:
            raise UserError(f"Cannot import the plugin {plugin} ({error}). Install that, or name a file.") from error
        if path and Path(module.__file__ or "").resolve() != path:
            raise UserError(f"The plugin {plugin} has the name of another Python module. Rename the file.")


def code_digest(cls: type) -> str:
    """Changes when the class's file is edited, so that nothing that it computed before is taken from the cache."""
    file = Path(getattr(sys.modules[cls.__module__], "__file__", None) or "")
    if not file.is_file():
        raise UserError(f"What {cls.__name__} computes is cached by its code. Move it into a .py file, and import it.")
    return file_digest(file)


@dataclass(frozen=True)
class Plugin:
    """A registered class, and its settings.

    Args:
        name: The class's name.
        options: Its keyword arguments.
    """

    name: str
    options: dict[str, bool | int | float | str | None] = field(default_factory=dict)

    def build(self, base: type, *arguments: Any) -> Any:
        return registered(self.name, base)(*arguments, **self.options)

    def pinned(self, base: type) -> "Plugin":
        """With every default filled in, so that a checkpoint doesn't depend on them."""
        signature = inspect.signature(registered(self.name, base))
        try:
            signature.bind_partial(**self.options)
        except TypeError as error:
            raise UserError(f"Check the options of {self.name}: it {error}.") from error
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        plain = {name: value for name, value in defaults.items() if isinstance(value, int | float | str | None)}
        return Plugin(self.name, plain | self.options)
