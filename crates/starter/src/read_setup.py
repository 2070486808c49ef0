"""Prints what a setup.py and setup.cfg state outright, as JSON. Runs none of their code."""

import ast
import configparser
import json
import sys
from pathlib import Path

KEYS = ("install_requires", "python_requires", "dependency_links")
# Names that are added to themselves could otherwise fill memory.
MOST_STEPS = 10_000


class Computed(Exception):
    """Only running the script could tell this value."""


class Script:
    """The values in a setup.py."""

    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text, "setup.py")
        self.steps = 0
        changes: dict[str, int] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                changes[node.id] = changes.get(node.id, 0) + 1
            # As in `needs.append(...)` and `needs[0] = ...`.
            elif isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(
                node.value, ast.Name
            ):
                changes[node.value.id] = changes.get(node.value.id, 0) + 1
        self.constants: dict[str, ast.expr] = {}
        for line in self.tree.body:
            match line:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    if changes[name] == 1:
                        self.constants[name] = value

    def lines(self, node: ast.expr) -> list[str]:
        """A text or a list of texts, as its lines."""
        self.steps += 1
        match node:
            case _ if self.steps > MOST_STEPS:
                raise Computed
            case ast.Constant(str(text)):
                return text.splitlines()
            case ast.List(items) | ast.Tuple(items):
                return [line for item in items for line in self.lines(item)]
            case ast.Starred(inner):
                return self.lines(inner)
            case ast.BinOp(left, ast.Add(), right) if self.is_list(left):
                return self.lines(left) + self.lines(right)
            case ast.Name(name) if name in self.constants:
                return self.lines(self.constants[name])
        raise Computed

    def is_list(self, node: ast.expr) -> bool:
        """Texts that are added make one line, and lists make several."""
        match node:
            case ast.BinOp(left):
                return self.is_list(left)
            case ast.Name(name) if name in self.constants:
                return self.is_list(self.constants[name])
        return isinstance(node, (ast.List, ast.Tuple))

    def arguments(self) -> list[ast.keyword]:
        """The keywords of the call to `setup`."""
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        ours = [
            call
            for call in calls
            if getattr(call.func, "id", getattr(call.func, "attr", "")) == "setup"
        ]
        if len(ours) != 1:
            raise Computed
        return ours[0].keywords


def main() -> None:
    """A key's value is a list of lines, or null if it is computed."""
    folder = Path(sys.argv[1])
    found: dict[str, list[str] | None] = {key: [] for key in KEYS}
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(folder / "setup.cfg", encoding="utf-8")
    for key in KEYS:
        text = settings.get("options", key, fallback="")
        found[key] = None if text.strip().startswith("file:") else text.splitlines()
    found["index_url"] = settings.get("easy_install", "index_url", fallback="").splitlines()
    if (folder / "setup.py").exists():
        script = Script((folder / "setup.py").read_text(encoding="utf-8"))
        for key in KEYS:
            try:
                for argument in script.arguments():
                    if argument.arg is None:
                        raise Computed
                    if argument.arg == key:
                        found[key] = script.lines(argument.value)
            except (Computed, RecursionError):
                found[key] = None
    print(json.dumps(found))


main()
