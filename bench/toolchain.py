"""The host's C compiler as files to carry, since the default image has none.

It runs on the image's C library, which so must be no older than the host's.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HEADERS = ["stdint.h", "stdio.h", "stdlib.h", "string.h"]
LINKED = ["crt1.o", "crti.o", "crtbeginT.o", "crtend.o", "crtn.o"]
LINKED += ["libc.a", "libgcc.a", "libgcc_eh.a"]
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so")
INCLUDES = "".join(f"#include <{header}>\n" for header in HEADERS)


def _ask(*argv: str | Path) -> str:
    done = subprocess.run(argv, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode().strip()


def _programs() -> dict[str, Path]:
    names = {name: _ask("gcc", f"-print-prog-name={name}") for name in ("cc1", "as", "ld")}
    names |= {"gcc": "gcc", "make": "make"}
    return {name: Path(shutil.which(found) or found) for name, found in names.items()}


def _libraries(program: Path) -> dict[str, Path]:
    needed = re.findall(r"(lib\S+) => (/\S+)", _ask("ldd", program))
    return {name: Path(path) for name, path in needed if not GLIBC.match(name)}


def _headers() -> dict[str, Path]:
    with tempfile.NamedTemporaryFile("w", suffix=".c") as source:
        source.write(INCLUDES)
        source.flush()
        output = _ask("gcc", "-O2", "-M", "-v", source.name)
    folders = re.findall(r"^ (/\S+)$", output.split("End of search list")[0], re.MULTILINE)
    found = {}
    for path in (Path(word).resolve() for word in re.findall(r"/\S+\.h\b", output)):
        roots = [Path(folder).resolve() for folder in folders]
        names = [str(path.relative_to(root)) for root in roots if path.is_relative_to(root)]
        found[min(names, key=len)] = path
    return found


def files() -> dict[str, Path]:
    """By their places beneath the toolchain's folder."""
    found = {f"include/{name}": path for name, path in _headers().items()}
    # The compiler's own stdint.h defers to the C library's, which alone is needed.
    found["include/stdint.h"] = Path("/usr/include/stdint.h")
    for name, program in _programs().items():
        found[f"bin/{name}"] = program
        found |= {f"lib/{name}": path for name, path in _libraries(program).items()}
    for name in LINKED:
        found[f"lib/{name}"] = Path(_ask("gcc", f"-print-file-name={name}"))
    return found


def make(folder: str) -> str:
    """A shell command that runs `make` with the toolchain in that folder."""
    compiler = (
        f"gcc -B{folder}/bin -B{folder}/lib -nostdinc -isystem {folder}/include"
        " -fno-use-linker-plugin -static"
    )
    return f'PATH={folder}/bin:$PATH LD_LIBRARY_PATH={folder}/lib make CC="{compiler}"'
