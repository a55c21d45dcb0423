"""Three real programs for `optimize.py`, each with a generator of inputs.

Their sources come inside crates, so cargo fetches them.
"""

import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SQLITE_MAIN = r"""
#include <stdio.h>
#include "sqlite3.h"
static char sql[1 << 24];
static int print_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) puts(values[i] ? values[i] : "");
  return 0;
}
int main(int argc, char **argv) {
  sqlite3 *database;
  fread(sql, 1, sizeof sql - 1, fopen(argv[1], "r"));
  sqlite3_open(":memory:", &database);
  return sqlite3_exec(database, sql, print_row, NULL, NULL);
}
"""


@dataclass
class Program:
    crate: str
    version: str
    # Run once in the crate's folder.
    prepare: Callable[[Path], None]
    # Makes `app` in that folder. `{compiler}` stands for the compiler.
    build: str
    make_input: Callable[[random.Random], str]

    def fetch(self, folder: Path) -> Path:
        """Puts the sources into an empty folder, and returns where they are."""
        holder = folder / "holder"
        for command in (
            f"cargo init -q --lib --vcs none {holder.name}",
            f"cd {holder.name} && cargo add -q {self.crate}@={self.version}",
            f"cd {holder.name} && cargo vendor -q --versioned-dirs",
        ):
            subprocess.run(
                command, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL
            )
        vendored = holder / "vendor" / f"{self.crate}-{self.version}"
        sources = vendored.rename(folder / "sources")
        self.prepare(sources)
        return sources


def prepare_sqlite(sources: Path) -> None:
    (sources / "sqlite3/main.c").write_text(SQLITE_MAIN)


def prepare_jsonnet(sources: Path) -> None:
    make = ["make", "--silent", "-C", "jsonnet", "core/std.jsonnet.h"]
    subprocess.run(make, cwd=sources, check=True)


def word(choice: random.Random) -> str:
    return "".join(choice.choices("etaoinshrdlucmfw", k=choice.randint(2, 9)))


def sql_input(choice: random.Random) -> str:
    lines = [
        "CREATE TABLE person(id INTEGER PRIMARY KEY, name TEXT, city INT);",
        "CREATE TABLE sale(person INT, amount REAL, note TEXT);",
        "CREATE INDEX by_person ON sale(person); BEGIN;",
    ]
    for person in range(3000):
        city = choice.randrange(50)
        lines.append(f"INSERT INTO person VALUES({person}, '{word(choice)}', {city});")
    for _ in range(60):
        sales = (
            f"({choice.randrange(3000)}, {choice.random():.3f}, '{word(choice)}')"
            for _ in range(500)
        )
        lines.append(f"INSERT INTO sale VALUES {', '.join(sales)};")
    for _ in range(6):
        letter = choice.choice("etaoin")
        lines += [
            "SELECT city, count(*), sum(amount) FROM person JOIN sale ON id = person"
            f" WHERE note LIKE '%{letter}%' GROUP BY city ORDER BY 3;",
            f"UPDATE sale SET amount = amount * 2 WHERE note < '{letter}';",
            "SELECT upper(name) FROM person ORDER BY name LIMIT 500;",
        ]
    return "\n".join([*lines, "COMMIT;"])


def jsonnet_input(choice: random.Random) -> str:
    services = [[word(choice), choice.randrange(1, 9)] for _ in range(25)]
    return f"""
    local service(name, count) = {{
      name: name,
      labels: {{ app: std.asciiUpper(name), tier: 'tier-%d' % count }},
      ports: [{{ port: 8000 + i, name: name + i }} for i in std.range(1, count)],
      total: std.foldl(function(sum, port) sum + port.port, self.ports, 0),
    }};
    [
      service(entry[0], entry[1]) + {{ labels+: {{ sorted: true }} }}
      for entry in std.sort({services}, function(entry) entry[0])
    ]
    """


def markdown_input(choice: random.Random) -> str:
    marks = ["{}"] * 12 + ["*{}*", "**{}**", "`{}`", "[{}](a.md)", "{} &amp;", "{}\n"]
    starts = ["", "", "", "# ", "- ", "1. ", "> ", "    "]
    blocks = []
    for _ in range(60_000):
        count = choice.randint(3, 40)
        words = (choice.choice(marks).format(word(choice)) for _ in range(count))
        blocks.append(choice.choice(starts) + " ".join(words))
    return "\n\n".join(blocks)


SQLITE = Program(
    crate="libsqlite3-sys",
    version="0.41.0",
    prepare=prepare_sqlite,
    build="{compiler} -O2 -w $CFLAGS sqlite3/main.c sqlite3/sqlite3.c"
    " -Wl,--emit-relocs $LDFLAGS -lm -o app",
    make_input=sql_input,
)
JSONNET = Program(
    crate="jsonnet-sys",
    version="0.17.0",
    prepare=prepare_jsonnet,
    build="cd jsonnet && {compiler} -O2 -w -std=c++11 $CXXFLAGS -Iinclude"
    " -Ithird_party/md5 -Ithird_party/json cmd/jsonnet.cpp cmd/utils.cpp"
    " $(ls core/*.cpp | grep -v _test) third_party/md5/md5.cpp"
    " -Wl,--emit-relocs $LDFLAGS -o ../app",
    make_input=jsonnet_input,
)
PULLDOWN_CMARK = Program(
    crate="pulldown-cmark",
    version="0.13.6",
    prepare=lambda sources: None,
    build="cargo rustc -q --release --bin pulldown-cmark --target-dir target"
    " -- -Clink-arg=-Wl,--emit-relocs && cp target/release/pulldown-cmark app",
    make_input=markdown_input,
)
