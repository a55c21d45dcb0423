-- Loops that ran, by the instructions executed in them.
CREATE OR REPLACE VIEW hot_loops AS
SELECT f.name, f.demangled, l.address, l.depth, l.entries, l.iterations, l.mean_trip_count, l.instructions,
       l.file, l.line, l.binary_id, l.run_id, f.estimated
FROM loops l
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (l.run_id, l.binary_id, l.function_address)
WHERE l.iterations > 0
ORDER BY l.instructions DESC, l.binary_id, l.address;
