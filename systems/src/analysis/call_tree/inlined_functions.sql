-- Inlined functions by what their copies cost. `total_cost` includes the functions that are inlined into them, but no calls.
CREATE OR REPLACE VIEW inlined_functions AS
WITH ranges AS (
    SELECT l.run_id, l.binary_id, l.address, l.function_address, l.inline_depth, sum(s.self_cost) AS cost
    FROM (SELECT * FROM stacks WHERE self_cost > 0 AND inlined IS NOT NULL) s
    ASOF JOIN lines l ON s.run_id = l.run_id AND s.binary_id = l.binary_id AND s.address >= l.address
    WHERE s.address < l.address + l.size
    GROUP BY l.run_id, l.binary_id, l.address, l.function_address, l.inline_depth
), in_ranges AS (
    -- A recursive function can be in one chain several times.
    SELECT run_id, binary_id, function_address, cost, function, file, min(line) AS line,
           bool_or(depth = inline_depth) AS is_innermost
    FROM ranges JOIN frames USING (run_id, binary_id, address)
    WHERE depth > 0
    GROUP BY run_id, binary_id, address, function_address, cost, function, file
)
SELECT function, sum(if(is_innermost, cost, 0))::BIGINT AS self_cost, sum(cost)::BIGINT AS total_cost,
       count(DISTINCT function_address) AS inlined_into, binary_id, run_id,
       run_id IN (SELECT run_id FROM profiles WHERE kind != 'exact' OR is_carried) AS estimated,
       file, min(line) AS line
FROM in_ranges
GROUP BY function, file, binary_id, run_id
ORDER BY 3 DESC, 2 DESC, function, file;
