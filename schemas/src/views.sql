
-- Functions that ran, hottest first.
CREATE OR REPLACE VIEW hot_functions AS
SELECT name, demangled, hit_count, instructions,
       instructions / sum(instructions) OVER (PARTITION BY run_id) AS share,
       estimated, file, line, address, binary_id, run_id
FROM functions
WHERE instructions > 0
ORDER BY instructions DESC, binary_id, address;

-- Loops that ran, by the instructions executed in them.
CREATE OR REPLACE VIEW hot_loops AS
SELECT f.name, f.demangled, l.address, l.depth, l.entries, l.iterations, l.mean_trip_count, l.instructions,
       l.file, l.line, l.binary_id, l.run_id
FROM loops l
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (l.run_id, l.binary_id, l.function_address)
WHERE l.iterations > 0
ORDER BY l.instructions DESC, l.binary_id, l.address;

-- Every conditional branch that ran. Branch stacks show a misprediction only where the branch was taken.
CREATE OR REPLACE VIEW conditional_branches AS
WITH ways AS (
    SELECT run_id, binary_id, from_address,
           coalesce(sum(executions) FILTER (kind = 'fall_through'), 0) AS not_taken,
           coalesce(sum(mispredicts), 0) AS mispredicts
    FROM edges GROUP BY ALL
)
SELECT f.name, f.demangled, i.address, i.mnemonic, i.executions,
       (i.executions - coalesce(w.not_taken, 0))::BIGINT AS taken,
       1 - coalesce(w.not_taken, 0) / i.executions AS taken_share,
       coalesce(w.mispredicts, 0)::BIGINT AS mispredicts,
       coalesce(w.mispredicts, 0) / i.executions AS mispredict_share,
       b.binary_id, b.run_id
FROM blocks b
JOIN instructions i ON (i.run_id, i.binary_id, i.address) = (b.run_id, b.binary_id, b.last_address)
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (b.run_id, b.binary_id, b.function_address)
LEFT JOIN ways w ON (w.run_id, w.binary_id, w.from_address) = (b.run_id, b.binary_id, b.last_address)
WHERE b.terminator IN ('forward_branch', 'backward_branch', 'forward_tail_call', 'backward_tail_call')
  AND i.executions > 0;

-- Conditional branches that go one way at least 95% of the time, hottest first.
CREATE OR REPLACE VIEW biased_branches AS
SELECT * FROM conditional_branches
WHERE greatest(taken, executions - taken) >= 0.95 * executions
ORDER BY executions DESC, binary_id, address;

-- Conditional branches by their mispredictions.
CREATE OR REPLACE VIEW most_mispredicted_branches AS
SELECT * FROM conditional_branches
WHERE mispredicts > 0
ORDER BY mispredicts DESC, binary_id, address;

-- Indirect calls that reached more than one target, hottest first.
CREATE OR REPLACE VIEW polymorphic_call_sites AS
SELECT f.name, f.demangled, c.address, count(*) AS targets, sum(c.executions)::BIGINT AS executions,
       first(c.callee_name ORDER BY c.executions DESC, c.callee_address) AS top_target,
       max(c.executions) / sum(c.executions) AS top_share, c.binary_id, c.run_id
FROM calls c
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (c.run_id, c.binary_id, c.caller_address)
WHERE c.kind IN ('indirect', 'indirect_tail') AND c.executions > 0
GROUP BY f.name, f.demangled, c.address, c.binary_id, c.run_id
HAVING count(*) > 1
ORDER BY sum(c.executions) DESC, c.binary_id, c.address;

-- Bytes that never ran inside functions that did, hottest function first. Cold parts are already out of the way.
CREATE OR REPLACE VIEW cold_bytes_in_hot_functions AS
SELECT f.name, f.demangled, f.instructions, f.size, sum(b.size)::BIGINT AS cold_bytes,
       sum(b.size) / f.size AS cold_share, f.address, f.binary_id, f.run_id
FROM functions f
JOIN blocks b ON (b.run_id, b.binary_id, b.function_address) = (f.run_id, f.binary_id, f.address)
WHERE f.instructions > 0 AND b.executions = 0 AND b.address BETWEEN f.address AND f.address + f.size - 1
GROUP BY f.name, f.demangled, f.instructions, f.size, f.address, f.binary_id, f.run_id
ORDER BY f.instructions DESC, f.binary_id, f.address;

-- Source lines by the instructions executed for them.
CREATE OR REPLACE VIEW hot_lines AS
SELECT l.file, l.line, sum(i.executions)::BIGINT AS instructions, i.binary_id, i.run_id
FROM (SELECT * FROM instructions WHERE executions > 0) i
ASOF JOIN lines l ON i.run_id = l.run_id AND i.binary_id = l.binary_id AND i.address >= l.address
WHERE i.address < l.address + l.size
GROUP BY l.file, l.line, i.binary_id, i.run_id
ORDER BY sum(i.executions) DESC, l.file, l.line;
