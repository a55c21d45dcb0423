-- Each call that ran with each of its targets, most frequent first. The jump of a PLT stub is no further call.
CREATE OR REPLACE VIEW hot_calls AS
SELECT f.name, f.demangled, c.address, c.kind, c.callee_name, c.callee_demangled, c.executions, c.inclusive_cost,
       c.binary_id, c.run_id, f.estimated, l.is_own, l.file, l.line
FROM (SELECT * FROM calls WHERE executions > 0 AND kind != 'stub') c
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (c.run_id, c.binary_id, c.caller_address)
LEFT JOIN code_lines l ON (l.run_id, l.binary_id, l.function_address) = (c.run_id, c.binary_id, c.caller_address)
    AND c.address >= l.address AND c.address < l.address + l.size
ORDER BY c.executions DESC, c.binary_id, c.address, c.callee_address;
