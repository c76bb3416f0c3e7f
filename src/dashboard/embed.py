"""embed.py OUTPUT DEPFILE FOLDER [XTERM]: writes the dashboard's files as a table in C.

XTERM is the folder of an xterm.js package, which becomes the files xterm.js and xterm.css.
"""

import json
import re
import sys
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
REQUIRE = re.compile(r"""\brequire\((["'])(\.{1,2}/[^"']+)\1\)""")
SOURCE_MAP = re.compile(r"^//# sourceMappingURL=.*$", re.MULTILINE)
LOADER = """
const loaded = [];
function load(index) {
  if (!loaded[index]) {
    const module = (loaded[index] = { exports: {} });
    modules[index].call(module.exports, module, module.exports, load);
  }
  return loaded[index].exports;
}
export const { Terminal } = load(0);
"""

inputs: list[Path] = []


def read(path: Path) -> str:
    inputs.append(path)
    return path.read_text(encoding="utf-8")


def first_file(*paths: Path) -> Path:
    for path in paths:
        if path.is_file():
            return path.resolve()
    sys.exit(f"embed.py: there is no {paths[0]}")


def link_modules(main: Path) -> str:
    """Makes one ES module of a CommonJS module and all that it requires."""
    paths = [main]
    bodies: list[str] = []

    def by_number(match: re.Match[str]) -> str:
        base = paths[len(bodies)].parent / match[2]
        path = first_file(Path(f"{base}.js"), base, base / "index.js")
        if path not in paths:
            paths.append(path)
        return f"require({paths.index(path)})"

    while len(bodies) < len(paths):
        source = REQUIRE.sub(by_number, SOURCE_MAP.sub("", read(paths[len(bodies)])))
        bodies.append(f"function (module, exports, require) {{\n{source}\n}},\n")
    return f"const modules = [\n{''.join(bodies)}];{LOADER}"


def xterm_files(package: Path | None) -> dict[str, str]:
    if not package:
        return {"xterm.js": "export const Terminal = undefined;\n", "xterm.css": ""}
    main = json.loads(read(package / "package.json"))["main"]
    # The style sheet begins with the package's copyright and licence.
    style = first_file(package / "css/xterm.css", package / "lib/xterm.css")
    return {"xterm.js": link_modules(first_file(package / main)), "xterm.css": read(style)}


def c_string(data: bytes) -> str:
    text = "".join(chr(b) if 32 <= b < 127 and b not in b'"?\\' else f"\\{b:03o}" for b in data)
    return '"' + text + '"'


def c_row(name: str, text: str) -> str:
    data = text.encode()
    content = "\n".join(c_string(data[at : at + 100]) for at in range(0, len(data) + 1, 100))
    kind = TYPES[Path(name).suffix]
    return f'{{"{name}", {{"{kind}", {{(const uint8_t *){content}, {len(data)}}}}}}},\n'


def main(output: Path, depfile: Path, folder: Path, xterm: Path | None = None) -> None:
    # The folder itself changes when it gains a file.
    inputs.append(folder)
    own = [path for path in sorted(folder.glob("[!.]*")) if path.suffix in TYPES]
    files = {path.name: read(path) for path in own} | xterm_files(xterm)
    rows = "".join(c_row(name, text) for name, text in files.items())
    output.write_text(
        '#include "dashboard/table.h"\n\n'
        f"const struct named_web_file web_files[] = {{\n{rows}{{0}},\n}};\n"
    )
    names = (str(path).replace(" ", "\\ ") for path in inputs)
    depfile.write_text(f"{output}: {' '.join(names)}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
