"""Compiles sources to hash-based .pyc bytes that are the same on every run.

Standard input holds records of a name and a source. For each, standard output gets one record:
the .pyc, or nothing if the source does not compile. A record is its length in eight bytes, then
its bytes. Runs on Python 3.7 and later.
"""

import ast
import importlib.util
import marshal
import sys
import warnings
from types import CodeType

# Hash-based, and not compared with the source at import: installs never change.
UNCHECKED_HASH = (1).to_bytes(4, "little")


def hashes_by_address(value: object) -> bool:
    if isinstance(value, tuple):
        return any(hashes_by_address(item) for item in value)
    return value is None or value is Ellipsis


def has_unstable_set(code: CodeType) -> bool:
    """Before 3.11, a constant set is stored in hash order, and None's hash is its address."""
    return any(
        has_unstable_set(constant)
        if isinstance(constant, CodeType)
        else isinstance(constant, frozenset) and any(map(hashes_by_address, constant))
        for constant in code.co_consts
    )


def build_sets_at_run_time(tree: ast.Module) -> ast.Module:
    """Turns {a, b} into {*(a, b)}, which means the same and is stored in source order."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Set):
            node.elts = [ast.Starred(ast.Tuple(node.elts, ast.Load()), ast.Load())]
    return ast.fix_missing_locations(tree)


def stable_dump(code: CodeType) -> bytes:
    """marshal flags what has several references, and Python's own caches hold names by chance.

    With one more reference to every name and constant, all of them are flagged.
    """
    held: list[object] = [code]
    for value in held:
        if isinstance(value, CodeType):
            held += (value.co_name, *value.co_consts, *value.co_names, *value.co_varnames)
            held += (*value.co_freevars, *value.co_cellvars)
        elif isinstance(value, (tuple, frozenset)):
            held += value
    return marshal.dumps(code)


def to_pyc(name: str, source: bytes) -> bytes:
    try:
        code = compile(source, name, "exec", dont_inherit=True)
        if sys.version_info < (3, 11) and has_unstable_set(code):
            tree = build_sets_at_run_time(ast.parse(source, name))
            code = compile(tree, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return b""
    header = importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source)
    return header + stable_dump(code)


def read_record() -> bytes:
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(8), "little"))


def main() -> None:
    warnings.simplefilter("ignore")
    for name in iter(read_record, b""):
        pyc = to_pyc(name.decode(), read_record())
        sys.stdout.buffer.write(len(pyc).to_bytes(8, "little") + pyc)


if __name__ == "__main__":
    main()
