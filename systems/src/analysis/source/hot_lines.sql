-- Source lines by the instructions executed for them.
CREATE OR REPLACE VIEW hot_lines AS
SELECT l.file, l.line, sum(i.executions)::BIGINT AS instructions, i.binary_id, i.run_id,
       i.run_id IN (SELECT run_id FROM profiles WHERE kind != 'exact' OR is_carried) AS estimated
FROM (SELECT * FROM instructions WHERE executions > 0) i
ASOF JOIN lines l ON i.run_id = l.run_id AND i.binary_id = l.binary_id AND i.address >= l.address
WHERE i.address < l.address + l.size
GROUP BY l.file, l.line, i.binary_id, i.run_id
ORDER BY sum(i.executions) DESC, l.file, l.line;
