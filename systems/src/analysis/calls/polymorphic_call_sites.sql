-- Indirect calls that reached more than one target, hottest first.
CREATE OR REPLACE VIEW polymorphic_call_sites AS
SELECT f.name, f.demangled, c.address, count(*) AS targets, sum(c.executions)::BIGINT AS executions,
       first(c.callee_name ORDER BY c.executions DESC, c.callee_address) AS top_target,
       max(c.executions) / sum(c.executions) AS top_share, c.binary_id, c.run_id, f.estimated,
       l.is_own, l.file, l.line
FROM calls c
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (c.run_id, c.binary_id, c.caller_address)
LEFT JOIN code_lines l ON (l.run_id, l.binary_id, l.function_address) = (c.run_id, c.binary_id, c.caller_address)
    AND c.address >= l.address AND c.address < l.address + l.size
WHERE c.kind IN ('indirect', 'indirect_tail') AND c.executions > 0
GROUP BY f.name, f.demangled, c.address, c.binary_id, c.run_id, f.estimated, l.is_own, l.file, l.line
HAVING count(*) > 1
ORDER BY sum(c.executions) DESC, c.binary_id, c.address;
