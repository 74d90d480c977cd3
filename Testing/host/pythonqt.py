"""Emulate PythonQt's API on PySide6: properties shadow methods, and signals are connected by signature."""

import enum
import inspect
import sys
from functools import cache
from types import ModuleType

from PySide6 import QtCore

from host import faults
from host.allowed import find_qt_class, require_name
from host.faults import record_fault

STAND_INS = {}
"""Classes that play a Slicer or CTK class, by its name."""

STATIC_STAND_INS = {}
"""Static functions that would wait for a person or leave the process, by (class, name)."""

OVERRIDABLE = ("paintEvent", "resizeEvent", "mousePressEvent", "mouseDoubleClickEvent")


class StandIn:
    """A mixin for test doubles. The name, public properties, methods and `SIGNALS` must match the replaced class."""

    SIGNALS = ()

    def __init_subclass__(cls, **keywords):
        super().__init_subclass__(**keywords)
        STAND_INS.setdefault(cls.__name__, cls)

    def _emit_signal(self, signature, *arguments):
        for connected, handler, _ in list(_get_connections(self)):
            if connected == signature and not self.signalsBlocked():
                _call_handler(handler, arguments)


class WrapperType(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real = cls._real
        value = STATIC_STAND_INS.get((real.__name__, name)) or getattr(real, name, None)
        if value is None or isinstance(value, type):  # Qt 5 has no scoped enums
            raise record_fault(f"{real.__name__} has no '{name}' in PythonQt.")
        if isinstance(value, enum.Enum | int):
            require_name(real.__name__, "enum", name)
            return value
        return _wrap_callable(real.__name__, name, value, counted=issubclass(real, StandIn))


class Wrapper(metaclass=WrapperType):
    def __init__(self, *arguments):
        real = type(self)._real
        overrides = {
            name: self._create_forwarder(name) for name in OVERRIDABLE if any(name in vars(c) for c in type(self).mro())
        }
        made = type(real.__name__, (real,), overrides) if overrides else real
        self._adopt_object(made(*unwrap(arguments)))

    def _create_forwarder(self, name):
        return lambda _, event: _call_handler(getattr(self, name), (event,))

    def _adopt_object(self, q):
        vars(self)["_q"] = q
        if isinstance(q, QtCore.QObject):
            q._wrapper = self
        return self

    def __eq__(self, other):
        return self._q is unwrap(other) or self._q == unwrap(other)

    def __hash__(self):
        return id(self._q)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        q = self._q
        name = {"name": "objectName", "exec_": "exec"}.get(name, name) if isinstance(q, QtCore.QObject) else name
        owner, member = _find_stand_in_member(q, name)
        if isinstance(member, property):
            require_name(owner, "property", name)
            return wrap(getattr(q, name))
        if member is not None:
            return _wrap_callable(owner, name, getattr(q, name), counted=True)
        if isinstance(q, QtCore.QObject) and name in HELPERS:
            return lambda *arguments: wrap(HELPERS[name](q, *arguments))
        if owner := _find_property_owner(q, name):
            require_name(owner, "property", name)
            return wrap(q.property(name))
        owner = next((cls.__name__ for cls in type(q).__mro__ if name in vars(cls)), None)
        if owner is None or not callable(getattr(q, name)) or isinstance(getattr(q, name), QtCore.SignalInstance):
            raise record_fault(
                f"{type(q).__name__} has no property or method '{name}'. Connect signals by their signature."
            )
        return _wrap_callable(owner, name, getattr(q, name), counted=False)

    def __setattr__(self, name, value):
        q = vars(self).get("_q")
        owner, member = _find_stand_in_member(q, name)
        if isinstance(member, property) and member.fset:
            require_name(owner, "writable", name)
            setattr(q, name, unwrap(value))
        elif member is None and (owner := _find_property_owner(q, name)):
            require_name(owner, "writable", name)
            if not q.setProperty(name, unwrap(value)):
                raise record_fault(f"{owner}.{name} cannot be set to {value!r}.")
        elif "_real" not in vars(type(self)) and not hasattr(q, name):  # a Python subclass may add attributes
            vars(self)[name] = value
        else:
            raise record_fault(f"{type(q).__name__} has no writable property '{name}'.")


def _find_stand_in_member(q, name):
    for cls in type(q).__mro__:
        if STAND_INS.get(cls.__name__) is cls and name in vars(cls) and not name.startswith("_"):
            return type(q).__name__, vars(cls)[name]
    return None, None


def _find_property_owner(q, name):
    if not isinstance(q, QtCore.QObject) or (isinstance(q, QtCore.QTimer) and name == "singleShot"):
        return None
    meta = type(q).staticMetaObject  # PySide may invalidate the result of metaObject(), which all instances share
    number = meta.indexOfProperty(name)
    while 0 <= number < meta.propertyOffset():
        meta = meta.superClass()
    return meta.className() if number >= 0 else None


def _wrap_callable(owner, name, function, counted):
    def call_method(*arguments, **keywords):
        if keywords:
            raise record_fault(f"{owner}.{name} takes no keyword arguments in PythonQt.")
        require_name(owner, "method", f"{name}/{len(arguments)}" if counted else name)
        return wrap(function(*unwrap(arguments)))

    return call_method


def _get_connections(q):
    return vars(q).setdefault("_connections", [])


def _connect(q, signature, handler):
    connection = None
    if any(signature in vars(cls).get("SIGNALS", ()) for cls in type(q).__mro__):
        require_name(type(q).__name__, "signal", signature)
    elif (number := type(q).staticMetaObject.indexOfSignal(signature)) >= 0:
        require_name(type(q).staticMetaObject.method(number).enclosingMetaObject().className(), "signal", signature)
        count = type(q).staticMetaObject.method(number).parameterCount()
        relay = [
            lambda: _call_handler(handler, ()),
            lambda a: _call_handler(handler, (a,)),
            lambda a, b: _call_handler(handler, (a, b)),
        ]
        connection = QtCore.QObject.connect(q, QtCore.SIGNAL(signature), relay[count])
    else:
        raise record_fault(f"{type(q).__name__} has no signal '{signature}'.")
    _get_connections(q).append((signature, handler, connection))
    return True


def _disconnect(q, signature, handler):
    matches = [each for each in _get_connections(q) if each[:2] == (signature, handler)]
    if not matches:
        raise record_fault(f"'{signature}' is not connected to {handler}.")
    _get_connections(q).remove(matches[0])
    return matches[0][2] is None or QtCore.QObject.disconnect(matches[0][2])


def _call_handler(handler, arguments):
    """Call a handler with one argument per positional parameter, including parameters with defaults."""
    code = getattr(handler, "__code__", None)
    if code and not code.co_flags & inspect.CO_VARARGS:
        arguments = arguments[: code.co_argcount - inspect.ismethod(handler)]
    try:
        handler(*wrap(arguments))
    except Exception:
        faults.record_exception(*sys.exc_info())


HELPERS = {
    "connect": _connect,
    "disconnect": _disconnect,
    "parent": lambda q: q.parent(),
    "setParent": lambda q, *arguments: q.setParent(*unwrap(arguments)),
    "className": lambda q: type(q).__name__,
}


@cache
def get_wrapper_class(real):
    bases = [base for base in real.__bases__ if base.__module__.startswith("PySide6") or base.__name__ in STAND_INS]
    return WrapperType(real.__name__, (get_wrapper_class(bases[0]) if bases else Wrapper,), {"_real": real})


def wrap(value):
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, enum.Enum) or not any(cls.__module__.startswith("PySide6") for cls in type(value).__mro__):
        return value
    return getattr(value, "_wrapper", None) or object.__new__(get_wrapper_class(type(value)))._adopt_object(value)


def unwrap(value):
    if isinstance(value, list | tuple):
        return [unwrap(each) for each in value]
    return value._q if isinstance(value, Wrapper) else value


def create_class_lookup(module_name, prefixes):
    """Return a module `__getattr__` that resolves the wrapped classes whose names start with one of `prefixes`."""

    def look_up_class(name):
        if not name.startswith(prefixes):
            raise AttributeError(f"module '{module_name}' has no attribute '{name}'")
        require_name(name, "class")
        real = find_qt_class(name) if module_name == "qt" else STAND_INS.get(name)
        if real is None:
            raise record_fault(f"{module_name}.{name} has no stand-in. Add one in Testing/host/standins.")
        return get_wrapper_class(real)

    return look_up_class


def install_modules():
    for name, prefixes in (("qt", ("Q",)), ("ctk", ("ctk",))):
        sys.modules.setdefault(name, ModuleType(name)).__getattr__ = create_class_lookup(name, prefixes)
