"""Answers `import tvm...` with modules whose members are looked up in `names`."""

import functools
import importlib
import inspect
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from tilewright.classic import names
from tilewright.classic.errors import MissingAttributeError, UnsupportedError
from tilewright.errors import UsageError


def _canonical(name: str) -> str:
    for old, new in names.ALIASES.items():
        if f"{name}.".startswith(f"{old}."):
            return new + name.removeprefix(old)
    return name


def _lineage(name: str) -> list[str]:
    """`name`, then the packages around it."""
    parts = _canonical(name).split(".")
    return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]


def _advice(name: str) -> str | None:
    """What to use instead of `name`. None unless it is, or lies within, something out of scope."""
    return next((names.OUT_OF_SCOPE[part] for part in _lineage(name) if part in names.OUT_OF_SCOPE), None)


@functools.cache
def _adapters(home: str) -> dict[str, Any]:
    """A module's names; or, for `module/table`, those in one of its tables."""
    from tilewright.classic.advice import advise_on, extend_formulas

    if "/" in home[1:]:
        owner, table = home.split("/")
        return _adapters(owner)[table]
    module = importlib.import_module(f"tilewright.{home[1:]}" if home[0] == "/" else f"{__package__}.{home}")
    for name in [name for name in sys.modules if name.startswith(f"{__package__}.")]:
        advise_on(sys.modules[name])
    extend_formulas()
    return vars(module)


def _public(home: str) -> list[str]:
    adapters = _adapters(home)
    if "__name__" not in adapters:
        return list(adapters)
    own = [name for name, value in adapters.items() if getattr(value, "__module__", None) == adapters["__name__"]]
    return [name for name in own if not name.startswith("_")]


@functools.cache
def members(name: str) -> dict[str, tuple[str, str]]:
    """Where each member is, and its name there.

    A module that is not listed, such as `tvm.tir.expr`, has the members of the nearest package that is, short of `tvm`.
    """
    packages = _lineage(name)
    entries = next((names.MODULES[part] for part in packages[:-1] or packages if part in names.MODULES), "")
    found = {}
    for entry in entries.split():
        home, _, wanted = entry.partition(":")
        for label in wanted.split(",") if wanted else _public(home):
            old, _, new = label.partition("=")
            found[old] = home, new or old
    return found


def _member(module: str, name: str) -> Any:
    home, label = members(module)[name]
    return _adapters(home)[label]


class _Namespace(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name == "__all__":
            return [name for name in self.__dir__() if not name.startswith("_")]
        if name.startswith("__") and path != "tvm.__version__":
            raise AttributeError(name)
        if _canonical(path) not in names.MODULES:
            if name in members(self.__name__):
                return _member(self.__name__, name)
            if name.startswith("schedule_") and "schedule_any" in members(self.__name__):
                return _member(self.__name__, "schedule_any")
            if name.startswith("requires_") and "requires_any" in members(self.__name__):
                return _member(self.__name__, "requires_any")(name)
            if name.startswith("_") or _advice(path) is None:
                raise MissingAttributeError(path)
        return importlib.import_module(path)

    def __dir__(self) -> list[str]:
        own = _canonical(self.__name__)
        inner = [name.rpartition(".")[2] for name in names.MODULES if name.rpartition(".")[0] == own]
        return sorted({*members(self.__name__), *inner})


class _Callable(_Namespace):
    """A module that is also a function of its package, as `topi.nn.pad` is; or a name that fails when it is used."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        package, _, name = self.__name__.rpartition(".")
        return (_member(package, name) if name in members(package) else self._refuse)(*args, **kwargs)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(self.__name__, _advice(self.__name__) or "")

    __getitem__ = __mro_entries__ = __instancecheck__ = __subclasscheck__ = __iter__ = __enter__ = __exit__ = _refuse

    def __or__(self, other: Any) -> Any:
        return Any  # In an annotation, which is no use of the name.

    __ror__ = __or__


class _Importer:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if _canonical(name) in names.MODULES or _advice(name) is not None:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        is_plain = _canonical(spec.name) in names.MODULES.keys() - names.ALSO_FUNCTIONS
        return (_Namespace if is_plain else _Callable)(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Fills in a module. Members are found on first use, so that `import tvm` loads little."""


def install() -> None:
    """Makes `import tvm`, `import topi` and `import nnvm` give Tilewright's adapters, in this process."""
    if "tvm" in sys.modules and not isinstance(sys.modules["tvm"], _Namespace):
        origin = inspect.getattr_static(sys.modules["tvm"], "__file__", "another package")
        raise UsageError(f"tvm is already imported, from {origin}; call tilewright.classic.install() before that")
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer())
