-- Source lines by their simulated cache misses.
CREATE OR REPLACE VIEW cache_misses_by_line AS
SELECT file, line, sum(cache_misses)::BIGINT AS cache_misses, sum(l1_misses)::BIGINT AS l1_misses, binary_id, run_id
FROM cache_misses
WHERE file IS NOT NULL
GROUP BY file, line, binary_id, run_id
ORDER BY 3 DESC, 4 DESC, file, line;
