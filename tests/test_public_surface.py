"""Code written against the first release must go on working.

public_surface.txt lists what that release made public. These tests work out the same list for today's code, and fail
if an entry is missing or a listed call would no longer be accepted. Additions are fine. To list a new release's
additions, run this file as a script and add the new lines. Never remove a line.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import tempfile
import typing
from contextlib import suppress
from pathlib import Path

import pytest
import typer

import langgraph_memory as package
from langgraph_memory.cli.app import app
from langgraph_memory.graph.options import Options

LISTED = Path(__file__).with_name("public_surface.txt")
SOURCE = Path(package.__file__).parent
NEVER_BUILT_BY_USERS = ("Facts", "History")
PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__len__", "__getitem__", "_repr_html_")
ADDED_BY_PYDANTIC = ("model_config", "model_post_init")


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith(package.__name__)


def call_of(name, function):
    """A signature such as `name(required, optional=, *, keyword=)`, without its types and default values."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in parameters
    ]
    return name + str(inspect.Signature(bare)).replace("Ellipsis", "")


def classes_in(hint):
    if isinstance(kind := typing.get_origin(hint) or hint, type) and is_ours(kind):
        yield kind
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)


def return_type(function):
    hint = inspect.signature(function).return_annotation
    with suppress(NameError):  # The type is another package's, imported for type checkers only.
        return eval(hint, inspect.unwrap(function).__globals__) if isinstance(hint, str) else hint


@functools.cache
def attributes_set_by(kind):
    nodes = [node for node in ast.walk(ast.parse(inspect.getsource(kind))) if isinstance(node, ast.Attribute)]
    return [node.attr for node in nodes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"]


def members_of(kind):
    """The methods, fields and attributes that a class gets from our code, each with the type that it gives."""
    members = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        for name in attributes_set_by(base):
            members.setdefault(name, None)
        members |= dict.fromkeys(vars(base)) | inspect.get_annotations(base, eval_str=True)
    public = (name for name in members if name in PROTOCOLS or not name.startswith(("_", *ADDED_BY_PYDANTIC)))
    return {name: members[name] for name in public}


def python_api(labels):
    """Exported names, and the members of every class of ours that they lead to.

    `labels` adds the classes that no type hint leads to, each with the name to list it under.
    """
    exported = {name: getattr(package, name) for name in package.__all__}
    for name in ("testing", "notebook", "migration", "evaluation"):
        module = importlib.import_module(f"{package.__name__}.{name}")
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        exported |= {f"{name}.{key}": getattr(module, key) for key in getattr(module, "__all__", own) if key[0] != "_"}
    classes = list(labels)
    for name, value in exported.items():
        is_container = isinstance(value, type) and issubclass(value, dict | list | tuple)
        build = value.__init__ if isinstance(value, type) and is_ours(value.__init__) else value
        yield name if name in NEVER_BUILT_BY_USERS or is_container else call_of(name, build)
        classes += [value] if isinstance(value, type) else []
    for kind in classes:  # The list grows as the members lead to further classes.
        label = labels.get(kind, kind.__name__)
        bases = [base for own in filter(is_ours, kind.__mro__) for base in own.__bases__]
        for base in bases if kind in exported.values() else ():
            if base in exported.values() or not (is_ours(base) or base in (object, typing.Generic)):
                yield f"{label} is a {base.__name__}"
        for name, hint in members_of(kind).items():
            value = getattr(kind, name, None)
            is_method = inspect.isroutine(value) and callable(value) and name not in PROTOCOLS
            yield call_of(f"{label}.{name}", value) if is_method else f"{label}.{name}"
            function = getattr(value, "fget", None) or getattr(value, "func", None)
            function = value if is_method or inspect.isfunction(value) else function
            hint = return_type(function) if function else hint
            classes += [each for each in classes_in(hint) if each not in classes]


def graph_api(nodes, middleware):
    for field in dataclasses.fields(Options):
        required = field.default is field.default_factory is dataclasses.MISSING
        yield f"option {field.name}" + " is required" * required
    for owner in (nodes, middleware):
        for tool in owner.tools:
            schema = tool.tool_call_schema
            schema = schema if isinstance(schema, dict) else schema.model_json_schema()
            arguments = [name + "=" * (name not in schema.get("required", ())) for name in schema["properties"]]
            yield f"tool {type(owner).__name__}.{tool.name}({', '.join(['*', *arguments] if arguments else [])})"
            for name, argument in schema["properties"].items():
                yield from (f"tool choice {tool.name} {name}={choice}" for choice in argument.get("enum", ()))
    yield from (f"middleware state key {key}" for key in middleware.state_schema.__annotations__ if "memory" in key)
    yield from (f"event {kind}" for kind in typing.get_args(typing.get_type_hints(package.MemoryEvent)["kind"]))


def command_line():
    for name, command in typer.main.get_command(app).commands.items():
        positional = [each for each in command.params if each.param_type_name == "argument"]
        flags = [each for each in command.params if each not in positional]
        words = [each.name + "=" * (not each.required) for each in positional] + ["*"] * bool(flags)
        words += [flag + "=" * (not each.required) for each in flags for flag in (*each.opts, *each.secondary_opts)]
        yield f"command {name}({', '.join(words)})"
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for each in command.params:
            for choices in classes_in(hints[each.name]):
                yield from (f"command choice {name} {each.opts[0]}={choice.value}" for choice in choices)
            if each.envvar:
                yield f"variable {each.envvar} in command {name}"


def variables():
    for folder in ("graphs", "checkpointers"):
        for path in (SOURCE.parent / folder).glob("*.py"):
            yield from (
                f"variable {name} in {folder}" for name in re.findall(r'"(LANGGRAPH_MEMORY_\w+)"', path.read_text())
            )


def error_codes():
    """Each code that the source gives to one of our error classes, directly or through a variable."""
    trees = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
    calls, functions = {}, []
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                calls.setdefault(ast.unparse(node.func), []).append((node, path))
            elif isinstance(node, ast.FunctionDef):
                functions.append((node, path))

    def calls_to(function, home):
        """By the module's name from anywhere, and by the bare name from a module that defines or imports it."""
        imported = re.compile(rf"\.{home.stem} import (\([^)]*|.*)\b{function.name}\b")
        bare = [
            each for each in calls.get(function.name, ()) if each[1] == home or imported.search(each[1].read_text())
        ]
        return [call for call, _ in (*bare, *calls.get(f"{home.stem}.{function.name}", ()))]

    def texts(node):
        """The strings that an expression may stand for."""
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.IfExp(_, first, second):
                return texts(first) + texts(second)
            case ast.JoinedStr([ast.Constant(start), ast.FormattedValue(rest)]):
                return [start + text for text in texts(rest)]
            case ast.Name(name):
                function, home = next(each for each in functions if node in ast.walk(each[0]))
                parameters = [each.arg for each in function.args.args]
                if name not in parameters:  # It is assigned in the function, perhaps from a table of (code, advice).
                    assigned = [each.value for each in ast.walk(function) if isinstance(each, ast.Assign)]
                    rows = [each.elts[0] for each in ast.walk(trees[home]) if isinstance(each, ast.Tuple) and each.elts]
                    plain = [each for each in assigned if isinstance(each, ast.IfExp | ast.Constant)]
                    return [text for each in plain or rows if not isinstance(each, ast.Name) for text in texts(each)]
                given = [
                    argument
                    for call in calls_to(function, home)
                    for key, argument in (
                        *zip(parameters, call.args, strict=False),
                        *((k.arg, k.value) for k in call.keywords),
                    )
                    if key == name
                ]
                defaults = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
                return [
                    text
                    for each in (*given, defaults.get(name))
                    if not isinstance(each, ast.Name)
                    for text in texts(each)
                ]
        return []

    for kind in (name for name in package.__all__ if name.endswith("Error")):
        for call, _ in calls.get(kind, ()):
            yield from (
                f"error {kind} {code}"
                for first in call.args[:1]
                for code in texts(first)
                if re.fullmatch("[a-z0-9_]+", code)
            )
    refusal = package.BudgetExceededError(budget="b", measure="m", used=1, limit=1, needed=1, resets_at=None)
    yield f"error BudgetExceededError {refusal.code}"


@functools.cache
def error_codes_in_source():
    return list(error_codes())


def surface():
    with tempfile.TemporaryDirectory() as folder, package.AgentMemory(folder) as memory:
        nodes, middleware = package.MemoryNodes(memory), package.JournalMiddleware(memory)
        api = python_api({type(memory.checkpointer.ledger): "JournalSaver.ledger"})
        return sorted({*api, *graph_api(nodes, middleware), *command_line(), *variables(), *error_codes_in_source()})


def parse(line):
    """An entry's name, its positional arguments in order, and whether each of its arguments is required."""
    name, _, inside = line.removesuffix(")").partition("(")
    words = [re.sub(r"^(\*+)\w+", r"\1rest=", word) for word in inside.split(", ") if word not in ("", "/")]
    positional = next((words[:at] for at, word in enumerate(words) if word[0] == "*"), words)
    required = {word.rstrip("="): not word.endswith("=") for word in words if word != "*"}
    return name, [word.rstrip("=") for word in positional], required


def breaks(listed, today):
    """A sentence for each way in which code written against `listed` would fail on `today`."""
    current = {name: rest for name, *rest in map(parse, today)}
    for name, positional, required in map(parse, listed):
        if name not in current:
            yield f"{name} is missing"
            continue
        positional_now, required_now = current[name]
        if lost := [each for each in required if each not in required_now]:
            yield f"{name} no longer takes {', '.join(lost)}"
        elif positional_now[: len(positional)] != positional:
            yield f"{name} no longer takes {', '.join(positional)} by position"
        if added := [each for each, needed in required_now.items() if needed and not required.get(each)]:
            yield f"{name} now requires {', '.join(added)}"


# What these errors reported can no longer happen, so a program that handles them still works.
NEVER_RAISED = {"error StorageError index_busy", "error StorageError older_format"}


def listed():
    lines = LISTED.read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#") and line not in NEVER_RAISED]


def test_all_that_the_first_release_made_public_is_still_there():
    assert list(breaks(listed(), surface())) == []


def test_a_removed_method_and_a_renamed_argument_are_noticed(monkeypatch):
    monkeypatch.delattr(package.Facts, "revoke")
    monkeypatch.setattr(package.AgentMemory, "request_stop", lambda self, thread: None)
    assert list(breaks(listed(), surface())) == [
        "AgentMemory.request_stop no longer takes thread_id",
        "AgentMemory.request_stop now requires thread",
        "Facts.revoke is missing",
    ]


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        ("f(a=, b=, c=, d=, *, e=)", []),
        ("f(b, a, *, c=)", ["f no longer takes a, b by position", "f now requires b"]),
        ("f(a, *, b=, c=)", ["f no longer takes a, b by position"]),
        ("f(a, b=)", ["f no longer takes c"]),
        ("f(a, b=, *, c=, d)", ["f now requires d"]),
    ],
)
def test_a_signature_may_only_grow_by_optional_arguments(today, expected):
    assert list(breaks(["f(a, b=, *, c=)"], [today])) == expected


if __name__ == "__main__":
    print(*surface(), sep="\n")
