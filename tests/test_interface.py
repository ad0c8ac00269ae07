"""The public interface is documented and typed, and each class name means one thing."""

import ast
import inspect
import re
import typing
from collections import Counter
from functools import cached_property
from pathlib import Path
from types import UnionType

import pytest

import nearfit
import nearfit.dask
import nearfit.metrics
import nearfit.scipy
import nearfit.sklearn
from nearfit.core.lazy import lazy
from nearfit.neighbours.metrics.base import BaseMetric

CLASS_NAMES = Counter(
    node.name
    for path in Path(nearfit.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
    if isinstance(node, ast.ClassDef)
)


def is_ours(value):
    return getattr(value, "__module__", "").startswith("nearfit.")


EXPORTED = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (nearfit, nearfit.metrics, nearfit.sklearn, nearfit.scipy, nearfit.dask)
    for name in getattr(module, "__all__", dir(module))
    if is_ours(getattr(module, name))
}


def function_behind(member):
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, lazy):
        return member._compute
    return getattr(member, "__func__", member)


def public_objects():
    for name, value in EXPORTED.items():
        yield pytest.param(value, id=name)
        # A metric's methods are between it and the search.
        if inspect.isclass(value) and not issubclass(value, BaseMetric):
            for attribute in dir(value):
                function = function_behind(inspect.getattr_static(value, attribute))
                is_public = attribute == "__call__" or not attribute.startswith("_")
                if is_public and inspect.isfunction(function) and is_ours(function):
                    yield pytest.param(function, id=f"{name}.{attribute}")


def sections(docstring):
    """The bodies of a numpydoc docstring's sections, by heading."""
    pieces = re.split(
        r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.MULTILINE
    )
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def parameters_of(value):
    names = inspect.signature(value).parameters
    return [name for name in names if name not in ("self", "cls")]


def return_types(function):
    variants = typing.get_overloads(function) or [function]
    return [inspect.signature(variant).return_annotation for variant in variants]


def is_any(annotation):
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        return any(map(is_any, typing.get_args(annotation)))
    if isinstance(annotation, str):
        return "Any" in map(str.strip, annotation.split("|"))
    return annotation in (typing.Any, inspect.Signature.empty)


PUBLIC = list(public_objects())
FUNCTIONS = [each for each in PUBLIC if inspect.isfunction(each.values[0])]


@pytest.mark.parametrize("value", PUBLIC)
def test_the_docstring_has_parameters_returns_and_examples(value):
    found = sections(value.__doc__)
    entries = re.findall(r"^[\w*][^:\n]*", found.get("Parameters", ""), re.MULTILINE)
    documented = re.findall(r"\w+", " ".join(entries))
    if inspect.isclass(value) and "Parameters" not in found:
        # Users receive such a class, but do not construct it.
        assert value.__name__ in RETURNED or not parameters_of(value)
    else:
        assert sorted(documented) == sorted(parameters_of(value))
    if inspect.isfunction(value) and return_types(value) != [None]:
        assert found.keys() & {"Returns", "Yields"}
    assert ">>>" in found.get("Examples", "")


def classes_returned_by(function):
    """The names of nearfit's classes in its annotations, some of which are only text."""
    text = " ".join(
        kind if isinstance(kind, str) else inspect.formatannotation(kind)
        for kind in return_types(function)
    )
    paths = re.findall(r"[\w.]+", text)
    own = (path for path in paths if "." not in path or path.startswith(("nearfit.", "nf.")))
    return {path.rpartition(".")[2] for path in own} & set(CLASS_NAMES)


RETURNED = {name for each in FUNCTIONS for name in classes_returned_by(*each.values)}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_return_type_is_known_and_exported(function):
    assert not any(map(is_any, return_types(function)))
    assert classes_returned_by(function) <= {value.__name__ for value in EXPORTED.values()}


def test_no_class_name_is_defined_twice():
    names = Counter(name.lstrip("_") for name in CLASS_NAMES.elements())
    assert [name for name, count in names.items() if count > 1] == []
