-- Functions that ran, hottest first.
CREATE OR REPLACE VIEW hot_functions AS
SELECT name, demangled, hit_count, instructions,
       instructions / sum(instructions) OVER (PARTITION BY run_id) AS share,
       estimated, file, line, address, binary_id, run_id
FROM functions
WHERE instructions > 0
ORDER BY instructions DESC, binary_id, address;
