-- For each range in `lines`, the innermost line of your own source in its inline chain, or else the innermost.
CREATE OR REPLACE VIEW code_lines AS
WITH own AS (
    SELECT * FROM frames SEMI JOIN (FROM source_lines WHERE is_own) USING (run_id, file)
    QUALIFY depth = max(depth) OVER (PARTITION BY run_id, binary_id, address)
)
SELECT run_id, binary_id, address, size, function_address, own.file IS NOT NULL AS is_own,
       coalesce(own.file, l.file) AS file, if(own.file IS NULL, l.line, own.line) AS line
FROM lines l LEFT JOIN own USING (run_id, binary_id, address);
