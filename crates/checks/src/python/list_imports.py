"""Lists what sources import unconditionally, without running them.

Standard input is a JSON list of sources in hex, and standard output a JSON list of what each holds.
Runs on Python 3.6 and later.
"""

import ast
import json
import re
import sys
import warnings
from typing import Dict, Iterator, List

Record = Dict[str, object]


def is_main_guard(node: ast.If) -> bool:
    test = ast.dump(node.test)
    is_equality = isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.Eq)
    return is_equality and "'__name__'" in test and "'__main__'" in test


def imports(body: List[ast.stmt], as_main: bool) -> Iterator[Record]:
    for node in body:
        place: Record = {"line": node.lineno, "only_as_main": as_main}
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield {**place, "module": alias.name, "level": 0, "names": []}
        elif isinstance(node, ast.ImportFrom):
            names = [alias.name for alias in node.names]
            yield {**place, "module": node.module or "", "level": node.level, "names": names}
        elif isinstance(node, ast.If) and is_main_guard(node):
            yield from imports(node.body, True)
        elif isinstance(node, ast.ClassDef):
            yield from imports(node.body, as_main)


def describe(source: bytes) -> Record:
    try:
        # Some faults, such as a stray `return`, show only when compiling.
        compile(source, "script", "exec", dont_inherit=True)
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError) as error:
        return {"error": [getattr(error, "lineno", None), getattr(error, "msg", str(error))]}
    edits_path = re.search(rb"sys\.path\b|addsitedir", source) is not None
    return {"imports": list(imports(body, False)), "edits_path": edits_path}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump([describe(bytes.fromhex(source)) for source in json.load(sys.stdin)], sys.stdout)
