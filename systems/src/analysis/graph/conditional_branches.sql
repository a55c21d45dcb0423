-- Every conditional branch that ran. Branch stacks show a misprediction only where the branch was taken.
-- Samples of time, which leave hit counts null, do not tell which way it went.
CREATE OR REPLACE VIEW conditional_branches AS
WITH ways AS (
    SELECT run_id, binary_id, from_address,
           coalesce(sum(executions) FILTER (kind = 'fall_through'), 0) AS not_taken,
           sum(mispredicts) AS mispredicts
    FROM edges GROUP BY ALL
)
SELECT f.name, f.demangled, i.address, i.mnemonic, i.executions,
       if(f.hit_count IS NULL, NULL, i.executions - coalesce(w.not_taken, 0))::BIGINT AS taken,
       if(f.hit_count IS NULL, NULL, 1 - coalesce(w.not_taken, 0) / i.executions) AS taken_share,
       w.mispredicts::BIGINT AS mispredicts,
       w.mispredicts / i.executions AS mispredict_share,
       b.binary_id, b.run_id, f.estimated, l.is_own, l.file, l.line
FROM blocks b
JOIN instructions i ON (i.run_id, i.binary_id, i.address) = (b.run_id, b.binary_id, b.last_address)
JOIN functions f ON (f.run_id, f.binary_id, f.address) = (b.run_id, b.binary_id, b.function_address)
LEFT JOIN ways w ON (w.run_id, w.binary_id, w.from_address) = (b.run_id, b.binary_id, b.last_address)
LEFT JOIN code_lines l ON (l.run_id, l.binary_id, l.function_address) = (b.run_id, b.binary_id, b.function_address)
    AND i.address >= l.address AND i.address < l.address + l.size
WHERE b.terminator IN ('forward_branch', 'backward_branch', 'forward_tail_call', 'backward_tail_call')
  AND i.executions > 0;
