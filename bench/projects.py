"""Sources of three made-up projects and of npm packages. The same size gives the same bytes."""

import json
import random
from collections.abc import Iterator

from toolchain import INCLUDES

Files = dict[str, str]
VERSION = "1.0.0"
FUNCTIONS = 8
MODULES_PER_PACKAGE = 16
# The first of each such group is a direct dependency, and brings in the others.
PACKAGES_PER_GROUP = 4


def _constants(seed: str) -> Iterator[tuple[int, int, int]]:
    """For each function of a module: its number, a factor and a modulus."""
    numbers = random.Random(seed)
    for index in range(FUNCTIONS):
        yield index, numbers.randrange(3, 999), numbers.randrange(7, 97)


def _javascript(seed: str) -> str:
    return "'use strict';\n" + "".join(
        f"""
/** Groups records by a key, and totals each group. */
exports.summary{index} = function (records) {{
  const groups = new Map();
  for (const {{ id, name }} of records) {{
    const key = name.replace(/\\d+/g, '') + ((id * {factor}) % {modulus});
    groups.set(key, (groups.get(key) ?? 0) + id);
  }}
  return Object.fromEntries([...groups].sort());
}};
"""
        for index, factor, modulus in _constants(seed)
    )


def npm_packages(count: int) -> dict[str, Files]:
    packages = {}
    for number in range(count):
        name, modules = f"bench-part-{number}", range(MODULES_PER_PACKAGE)
        group = range(number + 1, min(number + PACKAGES_PER_GROUP, count))
        needs = [] if number % PACKAGES_PER_GROUP else [f"bench-part-{other}" for other in group]
        dependencies = dict.fromkeys(needs, f"^{VERSION}")
        manifest = {"name": name, "version": VERSION, "dependencies": dependencies}
        required = [f"require('./lib/m{module}')" for module in modules]
        required += [f"...require('{other}')" for other in needs]
        packages[name] = {
            "package.json": json.dumps(manifest),
            "README.md": f"# {name}\n\n" + "Groups records, and totals them.\n" * 40,
            "index.js": f"module.exports = [{', '.join(required)}];\n",
            "index.d.ts": "export default [] as Record<string, Function>[];\n",
        } | {f"lib/m{module}.js": _javascript(f"{name}/{module}") for module in modules}
    return packages


def node_project(packages: int, modules: int) -> Files:
    direct = [f"bench-part-{number}" for number in range(0, packages, PACKAGES_PER_GROUP)]
    manifest = {"name": "app", "dependencies": dict.fromkeys(direct, f"^{VERSION}")}
    sources = {f"src/{n // 20}/m{n}.js": _javascript(f"app/{n}") for n in range(modules)}
    test = f"""const assert = require('node:assert');
const test = require('node:test');
const records = Array.from({{ length: 10 }}, (_, id) => ({{ id, name: `item${{id}}` }}));
for (const name of {json.dumps(direct + [f"./{path}" for path in sources])})
  test(name, () => {{
    for (const summary of [require(name)].flat().flatMap(Object.values))
      assert.equal(Object.values(summary(records)).reduce((a, b) => a + b), 45);
  }});
"""
    return sources | {"package.json": json.dumps(manifest), "test.js": test}


def _python(seed: str) -> str:
    return "import re\nfrom collections import Counter\n" + "".join(
        f'''

def summary{index}(records):
    """Groups records by a key, and totals each group."""
    groups = Counter()
    for record in records:
        stem = re.sub(r"\\d+", "", record["name"])
        groups[f"{{stem}}{{record['id'] * {factor} % {modulus}}}"] += record["id"]
    return dict(sorted(groups.items()))
'''
        for index, factor, modulus in _constants(seed)
    )


def _python_test(module: int) -> str:
    head = f"""import json, pathlib, tempfile, unittest
from app import m{module} as subject

RECORDS = [{{"id": id, "name": f"item{{id}}"}} for id in range(100)]


class Summaries(unittest.TestCase):
    def test_from_a_file(self):
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "records.json")
            path.write_text(json.dumps(RECORDS))
            found = subject.summary0(json.loads(path.read_text()))
        self.assertEqual(found, subject.summary0(RECORDS))
"""
    return head + "".join(
        f"""
    def test_total{index}(self):
        self.assertEqual(sum(subject.summary{index}(RECORDS).values()), 4950)
"""
        for index in range(FUNCTIONS)
    )


def python_project(modules: int) -> Files:
    files = {"app/__init__.py": "", "tests/__init__.py": ""}
    for module in range(modules):
        files[f"app/m{module}.py"] = _python(f"app/{module}")
        files[f"tests/test_m{module}.py"] = _python_test(module)
    return files


def _c(module: int) -> str:
    functions = "".join(
        f"""
static uint64_t summary{index}(const struct record *records, size_t count)
{{
    uint64_t groups[{modulus}] = {{0}}, total = 0;
    for (size_t i = 0; i < count; i++)
        groups[(records[i].id * {factor} + strlen(records[i].name)) % {modulus}] += records[i].id;
    for (size_t i = 0; i < {modulus}; i++)
        total += groups[i];
    return total;
}}
"""
        for index, factor, modulus in _constants(f"c/{module}")
    )
    checks = " && ".join(f"summary{index}(records, 10) == 45" for index in range(FUNCTIONS))
    return f"""#include "app.h"
#include "m{module}.h"
{functions}
int check{module}(const struct record *records) {{ return {checks}; }}
"""


def c_project(modules: int) -> Files:
    files = {f"m{module}.c": _c(module) for module in range(modules)}
    files |= {f"m{n}.h": f"int check{n}(const struct record *records);\n" for n in range(modules)}
    includes = "".join(f'#include "m{module}.h"\n' for module in range(modules))
    checks = " && ".join(f"check{module}(records)" for module in range(modules))
    return files | {
        "app.h": INCLUDES + "struct record { uint64_t id; char name[24]; };\n",
        "main.c": f"""#include "app.h"
{includes}
int main(void)
{{
    struct record records[10];
    for (int i = 0; i < 10; i++)
        snprintf(records[i].name, sizeof records[i].name, "item%d", (int)(records[i].id = i));
    return {checks} ? EXIT_SUCCESS : EXIT_FAILURE;
}}
""",
        "Makefile": "CFLAGS = -O2 -Wall\n"
        "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n",
    }
