"""Holds each figure that a view shows against the tables of an output folder."""

import collections
from urllib.parse import urlencode

from browser import state_of
from reporting import figure, figures, flame_boxes
from support import as_json, open_folder, rows, single_value

# Of each list of functions, files and lines, this many have their pages opened.
OPENED = 6
# The flame graph sums what is narrower.
LEAST_WIDTH = 0.002


class Views:
    """`folder` has the tables of the `part` of the run that the URL chooses."""

    def __init__(self, page, report, folder, **part):
        self.page, self.folder, self.part = page, folder, part
        self.database = open_folder(folder)
        self.total = self.value("SELECT sum(self_cost) FROM stacks")
        self.kind = self.value("SELECT any_value(kind) FROM profiles")
        self.is_sampled = self.kind == "plain_samples"
        self.wait = self.value("""SELECT sum(inclusive_wait) FROM stacks
            WHERE parent_id IS NULL AND function <> '[idle threads]'""")
        page.open(report)
        analysed = "SELECT binary_id FROM binaries WHERE analyzed"
        self.binaries = [id for (id,) in rows(open_folder(report.parent), analysed)]

    def rows(self, query):
        return rows(self.database, query)

    def value(self, query):
        return single_value(self.database, query)

    def go(self, view, **state):
        self.page.go(f"{view}?{urlencode({**self.part, **state})}")

    def function_at(self, url):
        state = state_of(url)
        return self.binaries[int(state["binary"])], int(state["address"], 16)

    def with_share(self, cost):
        return [cost, cost / self.total]

    def check_all(self):
        self.check_overview()
        self.check_lines("cost", self.total)
        self.check_flames("cost", self.total)
        if self.wait:
            self.check_lines("wait", self.wait)
            self.check_flames("wait", self.wait, "--waiting")
        self.check_functions()
        self.check_source()
        self.check_binaries()
        if not self.is_sampled:
            self.check_sites()
            self.check_counters()

    def check_overview(self):
        self.go("overview", findings="all")
        expected = [self.total]
        if self.is_sampled:
            expected += [self.wait, self.value("SELECT sum(samples) FROM samples")]
            if not self.part:
                expected.insert(0, self.value("SELECT elapsed FROM runs"))
        assert figures(self.page.text("#facts")) == expected

        shown = self.page.rows_under("Costliest functions")
        costs = self.rows("""SELECT self_cost FROM functions
            WHERE self_cost > 0 ORDER BY 1 DESC LIMIT 10""")
        assert [figure(row.cells[0]) for row in shown][: len(costs)] == [
            cost / self.total for (cost,) in costs
        ]
        if not self.part:
            savings = self.rows("SELECT rank, saving FROM findings ORDER BY rank")
            titles = self.page.texts(".finding > p:first-child")
            assert [tuple(figures(title)) for title in titles] == savings

    def check_lines(self, kind, whole):
        self.go("own-lines", by=kind)
        shown = self.page.rows_of_all_pages()
        expected = self.rows(f"""
            SELECT file, line, own_{kind}, (SELECT max({kind}) FROM source_callees c
                WHERE (c.binary_id, c.file, c.line) = (l.binary_id, l.file, l.line))
            FROM source_lines l WHERE own_{kind} > 0 AND line IS NOT NULL""")
        by_line = {}
        for row in shown:
            if row.links:
                state = state_of(row.links[0])
                by_line[state["file"], int(state["line"])] = row.cells
        assert len(by_line) == len(expected) > 0
        for file, line, amount, in_callee in expected:
            own, share, _, text = by_line[file, line]
            assert [figure(own), figure(share)] == [amount, amount / whole]
            if in_callee:
                note = next(n for n in self.page.texts("td p") if text.endswith(n))
                assert figures(note)[0] == in_callee / amount
        amounts = [figure(row.cells[0]).value for row in shown]
        assert amounts == sorted(amounts, reverse=True)

    def check_flames(self, kind, whole, *flags):
        expected = collections.Counter({(): whole})
        tree = as_json("tree", self.folder, "--start-up", "--min-share", 0, *flags)
        path = []
        for node in tree["nodes"]:
            name = node["demangled"] + " (inlined)" * node["inlined"]
            path[node["depth"] :] = [name]
            expected[tuple(path)] += node[f"inclusive_{kind}"]
        self.go("flame", by=kind)
        self.check_boxes(flame_boxes(self.page), expected, whole)

        innermost = self.rows(f"""
            WITH RECURSIVE busy AS (
                FROM stacks WHERE parent_id IS NULL AND function <> '[idle threads]'
                UNION ALL
                SELECT s.* FROM stacks s JOIN busy b ON s.parent_id = b.stack_id)
            SELECT coalesce(split(trim(inlined, chr(10)), chr(10))[-1], function),
                sum(self_{kind})
            FROM busy GROUP BY 1""")
        self.go("flame", by=kind, inverted=1)
        boxes = {p: box for p, box in flame_boxes(self.page).items() if len(p) == 1}
        self.check_boxes(boxes, {(name,): cost for name, cost in innermost}, whole)

    def check_boxes(self, boxes, expected, whole):
        wide = {path for path, cost in expected.items() if cost / whole >= LEAST_WIDTH}
        assert {without_tags(path) for path in boxes} == set(map(without_tags, wide))
        by_path = collections.defaultdict(list)
        for path in wide:
            by_path[without_tags(path)].append([expected[path], expected[path] / whole])
        for path, (shown, _) in boxes.items():
            assert shown in by_path[without_tags(path)], path

    def check_functions(self):
        self.go("functions")
        shown = {
            self.function_at(row.links[0]): row for row in self.page.rows_of_all_pages()
        }
        expected = self.rows("""SELECT binary_id, address, kind, self_cost,
                inclusive_cost, coalesce(samples, hit_count) FROM functions
            WHERE kind <> 'cold_part' AND (self_cost > 0 OR inclusive_cost > 0)
            ORDER BY self_cost DESC, inclusive_cost DESC""")
        assert expected != []
        opened = []
        for binary, address, kind, own, inclusive, count in expected:
            is_unknown = kind == "plt_stub" and self.part
            if is_unknown and own == 0:
                continue
            row = shown.pop((binary, address))
            share = None if is_unknown or inclusive is None else inclusive / self.total
            cells = [figure(cell) for cell in row.cells[:4]]
            assert cells == [*self.with_share(own), share, count], row
            if kind == "function":
                opened.append((row.links[0], own, inclusive, count))
        assert all(figure(row.cells[0]) == 0 for row in shown.values())

        by_inclusive = sorted(opened, key=lambda function: -function[2])
        for url, own, inclusive, count in opened[:OPENED] + by_inclusive[:OPENED]:
            self.page.go(f"{url}&callers=all&callees=all&blocks=all")
            facts = [*self.with_share(own), *self.with_share(inclusive), count]
            assert figures(self.page.text("#facts"))[:5] == facts
            self.check_calls(self.function_at(url))
            if own > 0:
                self.check_code(*self.function_at(url))

    def check_calls(self, function):
        costs = self.costs_of_calls()
        counts = self.rows("""SELECT binary_id, caller_address, callee_binary_id,
            callee_address, sum(executions) FROM calls GROUP BY ALL""")
        counts = {((a, b), (c, d)): count for a, b, c, d, count in counts}
        stubs = set(
            self.rows(
                "SELECT binary_id, address FROM functions WHERE kind = 'plt_stub'"
            )
        )
        for side, pane in enumerate(["#callees", "#callers"]):
            shown = {
                self.function_at(row.links[0]): row.cells
                for row in self.page.rows(f"{pane} tbody tr")
                if row.links
            }
            for pair, cost in costs.items():
                other = pair[1 - side]
                if (
                    pair[side] != function
                    or not cost
                    or None in other
                    or other in stubs
                ):
                    continue
                *count, shown_cost, share, _ = shown[other]
                assert [figure(shown_cost), figure(share)] == self.with_share(cost)
                if count and pair in counts:
                    assert figure(count[0]) == counts[pair]

    def costs_of_calls(self):
        """By caller and callee. Of recorded paths, each counts once for a pair."""
        if self.value("SELECT any_value(origin) FROM stacks") == "counts":
            sums = self.rows("""SELECT binary_id, caller_address, callee_binary_id,
                callee_address, sum(inclusive_cost) FROM calls
                WHERE caller_address <> callee_address GROUP BY ALL""")
            return {((a, b), (c, d)): cost for a, b, c, d, cost in sums}
        costs = collections.Counter()
        nodes = {None: (None, frozenset())}
        for node, parent, binary, address, cost in self.rows("""
                SELECT stack_id, parent_id, binary_id, function_address, self_cost
                FROM stacks ORDER BY stack_id"""):
            caller, pairs = nodes[parent]
            if caller:
                pairs |= {(caller, (binary, address))}
            nodes[node] = ((binary, address), pairs)
            costs.update(dict.fromkeys(pairs, cost))
        return costs

    def amounts_of_instructions(self, binary):
        query = "SELECT address, executions FROM instructions WHERE true"
        if self.is_sampled:
            query = "SELECT address, self_cost FROM stacks WHERE self_cost > 0"
        amounts = collections.Counter()
        for address, amount in self.rows(f"{query} AND binary_id = '{binary}'"):
            amounts[address] += amount or 0
        return amounts

    def check_code(self, binary, function):
        amounts = self.amounts_of_instructions(binary)
        blocks = self.rows(f"""SELECT address, self_cost, executions FROM blocks
            WHERE binary_id = '{binary}' AND function_address = {function}""")
        blocks = {address: counts for address, *counts in blocks}
        listing = self.page.rows("#code tr")
        assert listing != []
        for row in listing:
            if len(row.cells) == 3:
                assert figure(row.cells[0]) == amounts[int(row.cells[1], 16)], row
            elif row.kind == "block" and not self.part:
                cost, executions = blocks[int(row.cells[1].split()[1], 16)]
                assert figure(row.cells[0]) == cost / self.total
                assert self.is_sampled or f"ran {executions:,} time" in row.cells[1]
        # A part that is analysed anew may have other blocks.
        if not self.part:
            labels = self.page.texts("#graph text")
            drawn = dict(zip(labels[::2], map(figure, labels[1::2]), strict=True))
            assert drawn == {
                f"{address:x}": cost if self.is_sampled else executions
                for address, (cost, executions) in blocks.items()
            }

    def check_source(self):
        self.go("source")
        shown = {row.cells[-1]: row.cells[:-1] for row in self.page.rows_of_all_pages()}
        files = self.rows("""SELECT file, any_value(is_own), sum(own_cost),
                sum(own_wait), sum(self_cost)
            FROM source_lines GROUP BY file ORDER BY 3 DESC, 5 DESC""")
        for file, _, own, wait, cost in files:
            waits = [wait / self.wait] if self.wait else []
            expected = [own / self.total, *waits, *self.with_share(cost)]
            if any(expected):
                assert list(map(figure, shown.pop(file))) == expected
        assert all(figure(cells[-2]) == 0 for cells in shown.values())
        for file, is_own, *_ in files[:2]:
            self.check_file(file, is_own)

    def check_file(self, file, is_own):
        lines = self.rows(f"""SELECT line, sum(self_cost), sum(own_cost),
                sum(inclusive_cost), coalesce(sum(own_wait), 0) FROM source_lines
            WHERE file = '{file}' AND line IS NOT NULL GROUP BY line
            ORDER BY 3 DESC, 2 DESC""")
        for line, cost, own, inclusive, _ in lines[:OPENED]:
            self.go("source", file=file, line=line)
            facts = self.page.text("#facts").split(" · ")
            costs = [
                fact for fact in facts if fact.startswith(("self", "with", "incl"))
            ]
            expected = [cost, own, inclusive] if is_own else [cost, inclusive]
            assert figures(" ".join(costs)) == expected

        expected = collections.defaultdict(list)
        for line, cost, own, _, wait in lines:
            shares = [wait and wait / self.wait, (own if is_own else cost) / self.total]
            expected[line] = [share for share in shares if share > 0]
        for row in self.page.rows("#lines tr"):
            if len(row.cells) == 3:
                badges = figures(row.cells[0].replace("%", "% "))
                assert badges == expected[int(row.cells[1])], row

    def check_binaries(self):
        self.go("binaries")
        shown = self.page.rows("main > div > .wide tbody tr")
        costs = {
            row.cells[2].removesuffix(" (not analysed)"): row.cells for row in shown
        }
        expected = self.rows("SELECT path, self_cost FROM binaries WHERE self_cost > 0")
        for path, cost in expected:
            assert list(map(figure, costs.pop(path)[:2])) == self.with_share(cost)
        assert not any(figure(cells[1]) for cells in costs.values())

        if self.is_sampled:
            threads = self.rows("""SELECT coalesce(tid, 0), sum(cost), sum(samples),
                sum(wait) FROM samples GROUP BY 1""")
            assert {
                int(row.cells[5]): list(map(figure, row.cells[:4]))
                for row in self.page.rows_under("Threads")
            } == {tid: [*self.with_share(cost), *rest] for tid, cost, *rest in threads}

    def check_counters(self):
        self.go("binaries")
        shown = {row.cells[-1]: row.cells for row in self.page.rows_under("Counters")}
        has_mispredicts = self.value("SELECT bool_or(has_mispredicts) FROM profiles")
        assert (shown["mispredicts"][0] != "?") == has_mispredicts
        for column, table in enumerate(["dyno_stats", "icp_dyno_stats"]):
            query = f"""SELECT counter, sum(value) FROM {table}
                WHERE counter <> 'mispredicts' OR {has_mispredicts} GROUP BY 1"""
            for counter, value in self.rows(query):
                cells = shown[counter.replace("_", " ")]
                assert figure(cells[column]) == value, (cells, value)

    def check_sites(self):
        self.go("promotion")
        shown = {}
        for row in self.page.rows_of_all_pages():
            site = state_of(
                next(url for url in row.links if url.startswith("#function"))
            )
            binary = self.binaries[int(site["binary"])]
            shown[binary, int(site.get("at", site["address"]), 16)] = row.cells
        sites = self.rows("""SELECT binary_id, address, promoted_executions,
                s.executions, list(t.executions ORDER BY rank)
            FROM icp_sites s JOIN icp_targets t USING (binary_id, address)
            GROUP BY ALL""")
        assert len(shown) == len(sites) > 0
        for binary, address, direct, executions, by_target in sites:
            made_direct, of, _, targets = shown[binary, address]
            assert [figure(made_direct), figure(of)] == [direct, executions]
            assert figures(targets)[0] == by_target[0] / executions, targets


def without_tags(path):
    """A name gets its binary or address only if the part has a namesake."""
    return tuple(name if name[0] == "[" else name.split(" [")[0] for name in path)
