"""Turning csiloc's objects into trees of plain values and arrays, and back. The catalogue checks both ways.

In a tree, a part is {"part": tag, "fields": {name: value}}.
"""

from dataclasses import fields
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from csiloc.errors import listing
from csiloc.persistence.catalogue import PARTS

UNFITTED = "unfitted"
"""Annotates a field that holds an estimator's parameters, without anything learned."""

_TAGS = {f"csiloc.{part.home}": tag for tag, part in PARTS.items()}


class SchemaError(ValueError):
    """A tree that the format does not allow."""


class Field(NamedTuple):
    attribute: str
    annotation: Any
    learned: bool


@cache
def schema(tag: str) -> tuple[type, dict[str, Field]]:
    """A part's class, and its fields by their stored names."""
    module, name = PARTS[tag].home.split(":")
    kind = getattr(import_module(f"csiloc.{module}"), name)
    hints, declared = get_type_hints(kind, include_extras=True), {each.name: each for each in fields(kind)}
    found = {}
    for entry in PARTS[tag].fields.split():
        if entry.startswith("-"):
            del declared[entry[1:]]
            continue
        stored, _, attribute = entry.partition("=")
        attribute = attribute or (stored if stored in declared else f"{stored}_")
        if attribute not in declared:
            raise TypeError(f"The catalogue gives '{tag}' the field '{stored}', which {name} has no attribute for.")
        found[stored] = Field(attribute, hints[attribute], not declared.pop(attribute).init)
    if declared:
        raise TypeError(f"The catalogue has no field of '{tag}' for {listing(declared)}.")
    return kind, found


def _is_unfitted(annotation: Any) -> bool:
    return get_origin(annotation) is Annotated and UNFITTED in get_args(annotation)


def encode(value: Any, unfitted: bool = False) -> Any:
    match value:
        case np.ndarray() | str() | None:
            return value
        case np.generic():
            return value.item()
        case int() | float():
            return value
        case dict():
            return {key: encode(item) for key, item in value.items()}
        case list() | tuple():
            return [encode(item) for item in value]
    if (tag := _TAGS.get(home := f"{type(value).__module__}:{type(value).__name__}")) is None:
        raise TypeError(f"{home} is not in the catalogue of stored parts.")
    return {
        "part": tag,
        "fields": {
            name: encode(getattr(value, field.attribute), _is_unfitted(field.annotation))
            for name, field in schema(tag)[1].items()
            if not (unfitted and field.learned)
        },
    }


def decode(node: Any, annotation: Any, where: str) -> Any:
    """The value of this type that `node` holds. `where` is its path from the root, for messages."""
    unfitted = _is_unfitted(annotation)
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return node
    if origin in (Union, UnionType):
        return _decode_either(node, arguments, where)
    if origin is Literal:
        if isinstance(node, str) and node in arguments:
            return node
    elif origin is dict:
        if isinstance(node, dict):
            return {key: decode(item, arguments[1], f"{where}[{key!r}]") for key, item in node.items()}
    elif origin in (list, tuple):
        if isinstance(node, list):
            kinds = arguments[:1] * len(node) if origin is list or ... in arguments else arguments
            if len(kinds) == len(node):
                return origin(decode(item, kinds[index], f"{where}[{index}]") for index, item in enumerate(node))
    elif isinstance(node, dict) and set(node) == {"part", "fields"} and isinstance(node["fields"], dict):
        return _decode_part(str(node["part"]), node["fields"], annotation, where, unfitted)
    elif type(node) is annotation or (annotation is float and type(node) is int):
        return node
    raise SchemaError(f"{where} must be {getattr(annotation, '__name__', annotation)}, not {type(node).__name__}")


def _decode_either(node: Any, options: tuple[Any, ...], where: str) -> Any:
    if node is None and type(None) in options:
        return None
    *others, last = (option for option in options if option is not type(None))
    for option in others:
        try:
            return decode(node, option, where)
        except SchemaError:
            continue
    return decode(node, last, where)


def _decode_part(tag: str, given: dict[str, Any], expected: type, where: str, unfitted: bool) -> Any:
    if tag not in PARTS:
        raise SchemaError(f"{where} is of the unknown part '{tag}'")
    kind, declared = schema(tag)
    if not issubclass(kind, expected):
        raise SchemaError(f"{where} must be {expected.__name__}, not the part '{tag}'")
    declared = {name: field for name, field in declared.items() if not (unfitted and field.learned)}
    for problem, names in (("lacks the", declared.keys() - given.keys()), ("has the unknown", given.keys() - declared)):
        if names:
            raise SchemaError(f"{where} ('{tag}') {problem} field {listing(map(repr, sorted(names)))}")
    instance: Any = object.__new__(kind)
    for name, field in declared.items():
        vars(instance)[field.attribute] = decode(given[name], field.annotation, f"{where}.{name}")
    return instance
