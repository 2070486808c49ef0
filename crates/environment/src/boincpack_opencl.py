"""Shows pyopencl the one device that BOINC has assigned, however a script asks for devices."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def assigned(pyopencl: Any) -> Any:
    """pyopencl may bring a loader that orders platforms otherwise, so the name must fit too."""
    platforms = pyopencl.get_platforms()
    place = int(os.environ["BOINCPACK_OPENCL_PLATFORM"])
    number = int(os.environ["BOINCPACK_OPENCL_DEVICE"])
    name = os.environ["BOINCPACK_OPENCL_NAME"]
    for platform in platforms[place:] + platforms[:place]:
        for device in platform.get_devices()[number : number + 1]:
            if device.name.strip() == name:
                return device
    raise RuntimeError(f"pyopencl does not find the card that BOINC has assigned, {name}")


def confine(pyopencl: Any) -> None:
    device = assigned(pyopencl)
    context = pyopencl.Context

    def get_devices(_: Any, device_type: int = pyopencl.device_type.ALL) -> Any:
        return [device] if device_type & (device.type | pyopencl.device_type.DEFAULT) else []

    class StandsForContext(type):
        """A context is of a compiled class, which passes over any `__init__` that it is given."""

        def __new__(cls, name: str, bases: Any, body: Any) -> Any:
            if not bases:
                return super().__new__(cls, name, bases, body)
            real = tuple(context if isinstance(base, cls) else base for base in bases)
            return type(context)(name, real, body)

        def __subclasscheck__(cls, other: type) -> bool:
            return other is cls or issubclass(other, context)

        def __call__(cls, devices: Any = None, properties: Any = None, dev_type: Any = None) -> Any:
            return context(devices or [device], properties)

        def __instancecheck__(cls, thing: Any) -> bool:
            return isinstance(thing, context)

        def __getattr__(cls, name: str) -> Any:
            return getattr(context, name)

    # Otherwise it would ask on Windows, where even an empty input passes for a terminal.
    os.environ["PYOPENCL_CTX"] = "0:0"
    pyopencl.get_platforms = lambda: [device.platform]
    pyopencl.Platform.get_devices = get_devices
    pyopencl.Context = StandsForContext("Context", (), {})


class Finder:
    """Waits for the import, since most programs never make it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name == "pyopencl" else None
        loader: Any = spec and spec.loader
        if loader:
            load = loader.exec_module

            def load_and_confine(module: Any) -> None:
                load(module)
                confine(module)

            loader.exec_module = load_and_confine
        return spec


if "BOINCPACK_OPENCL_DEVICE" in os.environ:
    sys.meta_path.insert(0, Finder())
