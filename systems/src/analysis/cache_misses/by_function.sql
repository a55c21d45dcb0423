-- Functions by their simulated cache misses.
CREATE OR REPLACE VIEW cache_misses_by_function AS
SELECT f.demangled, sum(m.cache_misses)::BIGINT AS cache_misses, sum(m.l1_misses)::BIGINT AS l1_misses,
       f.address, f.binary_id, f.run_id
FROM cache_misses m
JOIN functions f ON m.run_id = f.run_id AND m.binary_id = f.binary_id AND m.function_address = f.address
GROUP BY f.demangled, f.address, f.binary_id, f.run_id
ORDER BY 2 DESC, 3 DESC, f.binary_id, f.address;
