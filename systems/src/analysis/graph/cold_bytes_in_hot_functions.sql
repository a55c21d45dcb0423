-- Bytes that never ran inside functions that did, hottest function first. Cold parts are already out of the way.
CREATE OR REPLACE VIEW cold_bytes_in_hot_functions AS
SELECT f.name, f.demangled, f.instructions, f.size, sum(b.size)::BIGINT AS cold_bytes,
       sum(b.size) / f.size AS cold_share, f.address, f.binary_id, f.run_id, f.estimated
FROM functions f
JOIN blocks b ON (b.run_id, b.binary_id, b.function_address) = (f.run_id, f.binary_id, f.address)
WHERE f.instructions > 0 AND b.executions = 0 AND b.address BETWEEN f.address AND f.address + f.size - 1
GROUP BY f.name, f.demangled, f.instructions, f.size, f.address, f.binary_id, f.run_id, f.estimated
ORDER BY f.instructions DESC, f.binary_id, f.address;
