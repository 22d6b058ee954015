"""The interfaces that outside programs use, written out as one fact a line.

`python -m tests.released.interfaces` adds the new facts to the stored lists. It removes none.
"""

import inspect
import json
import re
from enum import EnumType
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Literal, get_args, get_origin

import numpy as np
import typer

import cssvm
from service import cli
from service.app import create_app
from service.settings import Settings
from tests.project import page

PUBLIC_MODULES = ("cssvm", "cssvm.limits")
LIBRARY_PAGES = ("how-to/library", "explanation/neyman-pearson", "explanation/paper")
# The pages call the methods of these results without naming their classes.
RETURNED_CLASSES = ("Band", "DecisionRule", "Effects")
# A line of the form "OWNER requires NAME" names something that a caller must give.
REQUIRES = " requires "


def api_facts():
    document = create_app().openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from _route_facts(f"{method.upper()} {path}", operation)
    for name, schema in document["components"]["schemas"].items():
        yield name
        for field, content in schema.get("properties", {}).items():
            yield from _type_facts(f"{name}.{field}", content)
        is_request = schema.get("additionalProperties") is False
        for field in schema.get("required", []):
            yield f"{name}{REQUIRES if is_request else ' always has '}{field}"


def _route_facts(route, operation):
    yield route
    for parameter in operation.get("parameters", []):
        yield from _type_facts(
            f"{route} {parameter['in']} {parameter['name']}", parameter["schema"]
        )
        if parameter.get("required"):
            yield f"{route}{REQUIRES}{parameter['name']}"
    bodies = {"body": operation.get("requestBody", {}), **operation["responses"]}
    for place, body in bodies.items():
        if place.isdecimal():
            yield f"{route} {place}"
        for media_type, content in body.get("content", {}).items():
            yield from _type_facts(f"{route} {place} {media_type}", content.get("schema", {}))


def _type_facts(place, schema):
    for alternative in schema.get("anyOf", []):
        yield from _type_facts(place, alternative)
    if "$ref" in schema:
        yield f"{place}: object"
        yield f"{place}: {schema['$ref'].rpartition('/')[2]}"
    if "type" in schema:
        yield f"{place}: {schema['type']}"
    if "items" in schema:
        yield from _type_facts(f"{place}[]", schema["items"])
    for value in schema.get("enum", []):
        yield f"{place}: {json.dumps(value)}"
    if "default" in schema and not isinstance(schema["default"], dict):
        yield f"{place} = {json.dumps(schema['default'])}"


def command_facts():
    yield from _command_facts("cssvm", typer.main.get_command(cli.app))
    yield from (f"CSSVM_{name.upper()}" for name in Settings.model_fields)


def _command_facts(name, command):
    yield name
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    for parameter in command.params:
        flags = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            flags = [f"argument {arguments.index(parameter) + 1}"]
        for flag in flags:
            yield from _flag_facts(name, flag, parameter)
    if hasattr(command, "list_commands"):
        for subcommand in command.list_commands(None):
            _, loaded, _ = command.resolve_command(typer.Context(command), [subcommand])
            yield from _command_facts(f"{name} {subcommand}", loaded)


def _flag_facts(command, flag, parameter):
    yield f"{command} {flag}"
    if parameter.required:
        yield f"{command}{REQUIRES}{flag}"
    elif parameter.default is not None:
        yield f"{command} {flag} = {parameter.default}"
    if parameter.multiple:
        yield f"{command} {flag} repeats"
    for choice in _choices(parameter.type_descriptor.annotation):
        yield f"{command} {flag}: {choice}"


def _choices(annotation):
    if get_origin(annotation) is list:
        [annotation] = get_args(annotation)
    if isinstance(annotation, EnumType):
        return list(annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else []


def library_facts():
    """Only the names, parameters and attributes that the library's pages show."""
    shown = _names_in_code(LIBRARY_PAGES) | set(RETURNED_CLASSES)
    for module in map(import_module, PUBLIC_MODULES):
        for name in shown.intersection(module.__all__):
            yield from _object_facts(f"{module.__name__}.{name}", getattr(module, name), shown)
    for model in _fitted_estimators():
        learned = (name for name in shown.intersection(vars(model)) if name.endswith("_"))
        yield from (f"cssvm.{type(model).__name__}.{name}" for name in learned)


def _names_in_code(pages):
    """The words in the pages' examples and between their backticks."""
    text = "\n".join(map(page, pages))
    code = re.findall(r"```.*?```|`.*?`", text, re.DOTALL)
    return set(re.findall(r"\b[A-Za-z]\w*", " ".join(code)))


def _fitted_estimators():
    X = np.arange(40.0)[:, None]
    y = X[:, 0] > 19
    return [
        cssvm.CostSensitiveSVC(kernel="additive").fit(X, y),
        cssvm.LowRankSVC(kernel="additive").fit(X, y),
        cssvm.TunedCostSVC(kernel="linear", norm=2, C=1).fit(X, y),
        cssvm.ScorecardSVC(C=1, pairs=0).fit(X, y),
        cssvm.NeymanPearsonSVC(C=1, gamma=1, tuning="joint", random_state=0).fit(X, y),
        cssvm.CostResamplingClassifier(cssvm.CostSensitiveSVC()).fit(X, y),
        cssvm.CostCalibrator().fit(X[:, 0], y),
    ]


def _object_facts(name, value, shown):
    yield name
    if isinstance(value, int):
        yield f"{name} = {value}"
    elif inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value):
        yield from _argument_facts(name, value, shown)
    if inspect.isclass(value):
        for member in shown.intersection(_own_methods_and_properties(value)):
            yield from _object_facts(f"{name}.{member}", getattr(value, member), shown)


def _own_methods_and_properties(cls):
    """Their names, without those that come from scikit-learn."""
    for base in cls.__mro__:
        if base.__module__.startswith("cssvm"):
            for name, member in vars(base).items():
                if isinstance(member, FunctionType | classmethod | property | cached_property):
                    yield name


def _argument_facts(name, function, shown):
    """Those that the pages name, and those that every call must give."""
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("self", None)
    for place, parameter in enumerate(parameters.values(), 1):
        is_required = parameter.default is parameter.empty
        if not is_required and parameter.name not in shown:
            continue
        argument = f"{name}({parameter.name})"
        yield argument
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{argument} is argument {place}"
        if is_required:
            yield f"{name}{REQUIRES}{parameter.name}"
        elif not callable(parameter.default):
            yield f"{argument} = {parameter.default!r}"


INTERFACES = {"api": api_facts, "commands": command_facts, "library": library_facts}


def list_file(interface):
    return Path(__file__).with_name(f"{interface}.txt")


def stored_facts(interface):
    return set(list_file(interface).read_text("utf-8").splitlines())


def breaks(stored, current):
    """The promises that were withdrawn, and the demands that are new to existing callers."""
    withdrawn = {fact for fact in stored - current if REQUIRES not in fact}
    demands = {fact for fact in current - stored if REQUIRES in fact}
    return sorted(withdrawn | {fact for fact in demands if fact.split(REQUIRES)[0] in stored})


if __name__ == "__main__":
    for interface, facts in INTERFACES.items():
        stored = stored_facts(interface)
        current = set(facts())
        if broken := breaks(stored, current):
            raise SystemExit("\n".join(["These would break a released interface:", *broken]))
        list_file(interface).write_text(
            "".join(f"{f}\n" for f in sorted(stored | current)), "utf-8"
        )
