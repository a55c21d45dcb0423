-- Functions that ran, the most costly first. The share is of the whole profile.
CREATE OR REPLACE VIEW hot_functions AS
SELECT name, demangled, hit_count, instructions, f.self_cost / whole.self_cost AS share,
       estimated, file, line, address, binary_id, run_id, f.self_cost
FROM functions f
JOIN (SELECT run_id, sum(self_cost) AS self_cost FROM binaries GROUP BY run_id) whole USING (run_id)
WHERE f.self_cost > 0
ORDER BY share DESC, binary_id, address;
