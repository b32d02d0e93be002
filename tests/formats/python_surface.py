"""Lists the public names and arguments of whichever `paddock` is importable, as plain data."""

import importlib
import inspect

# The modules that the release's documentation names.
DOCUMENTED = ("paddock", "paddock.glue.ingest", "paddock.glue.layout", "paddock.glue.values")


def parameters(function):
    def describe(parameter):
        default = None if parameter.default is parameter.empty else repr(parameter.default)
        return {"name": parameter.name, "kind": parameter.kind.name, "default": default}

    return [describe(parameter) for parameter in inspect.signature(function).parameters.values()]


def _public_names(module):
    def is_its_own(name, value):
        return name.isupper() or getattr(value, "__module__", None) == module.__name__

    own = [name for name, value in vars(module).items() if name[0] != "_" and is_its_own(name, value)]
    return getattr(module, "__all__", own)


def _members(cls):
    """Its methods, properties and annotated fields, with those that it inherits from paddock's classes."""
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("paddock"):
            yield from dict.fromkeys(inspect.get_annotations(base)).items()
            yield from ((name, getattr(cls, name, None)) for name in vars(base))


def surface(exported_only=True):
    """Dotted name → its parameters, or None where it is no function. A class's bases count as names."""
    found = {}
    for module_name in DOCUMENTED:
        module = importlib.import_module(module_name)
        for name in _public_names(module) if exported_only else dir(module):
            value, path = getattr(module, name), f"{module_name}.{name}"
            found[path] = parameters(value) if inspect.isfunction(value) else None
            if not inspect.isclass(value):
                continue
            bases = [base.__name__ for base in value.__mro__[1:] if base.__module__ == "builtins"]
            bases += [base.__name__ for base in value.__mro__[1:] if base.__name__ in dir(module)]
            found |= dict.fromkeys(f"{path} is a {base}" for base in bases)
            for member, item in _members(value):
                if member[0] != "_" or member.endswith("enter__"):
                    found[f"{path}.{member}"] = parameters(item) if inspect.isfunction(item) else None
    return found
