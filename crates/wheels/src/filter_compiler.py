"""Stands before a compiler in a package's build: filter_compiler.py LEVEL COMPILER ARGUMENT...

A flag for the builder's own processor becomes one for LEVEL. A module whose every object was still
compiled for a higher level is linked with a note that says so. One with only some such objects is
taken to pick among them as it runs.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".f", ".f90", ".f95", ".f03", ".f08", ".for")
# The macros that show a compiler using more than the lowest level, the highest first.
SIGNS = {4: ["__AVX512F__"], 3: ["__AVX__", "__BMI__", "__BMI2__"], 2: ["__SSSE3__", "__POPCNT__"]}


def for_hosts(word: str, level: str) -> str:
    if word in ("-march=native", "-xHost"):
        return f"-march={level}"
    return "-mtune=generic" if word in ("-mtune=native", "-mcpu=native") else word


def level_of(command: list[str]) -> int:
    """Asks the compiler, which knows its own default and what each flag implies."""
    count = 2 if Path(command[0]).name in ("ccache", "sccache", "distcc") else 1
    flags = [word for word in command[count:] if word.startswith("-m")]
    question = [*command[:count], *flags, "-dM", "-E", "-x", "c", os.devnull]
    macros = subprocess.run(question, capture_output=True, text=True, check=False).stdout.split()
    return next((level for level, signs in SIGNS.items() if set(signs) & set(macros)), 1)


def record_of(object_file: str) -> Path:
    return FOLDER / hashlib.sha256(os.fsencode(os.path.abspath(object_file))).hexdigest()


def main() -> None:
    level, *words = sys.argv[1:]
    # The real compiler has the name of its stand-in.
    os.environ["PATH"] = os.pathsep.join(
        path for path in os.get_exec_path() if Path(path) != FOLDER
    )
    command = [for_hosts(word, level) for word in words]
    sources = [word for word in command if word.lower().endswith(SOURCES)]
    named = [command[command.index("-o") + 1]] if "-o" in command[:-1] else []
    if "-c" in command:
        for object_file in named or [Path(source).stem + ".o" for source in sources]:
            record_of(object_file).write_text(str(level_of(command)))
    elif not {"-E", "-S", "-r"} & set(command):
        records = [record_of(word) for word in command if word.endswith(".o")]
        levels = [int(record.read_text()) for record in records if record.exists()]
        needed = min(levels + [level_of(command)] if sources else levels, default=1)
        if needed > 1:
            command.append(f"-Wl,-z,x86-64-v{needed}")
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
