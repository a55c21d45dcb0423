-- This folder has no `lines`, so the views that join this one give null for a file and a line.
CREATE OR REPLACE VIEW code_lines AS
SELECT run_id, binary_id, 0::UBIGINT AS address, 0::BIGINT AS size, 0::UBIGINT AS function_address,
       NULL::BOOLEAN AS is_own, NULL::VARCHAR AS file, NULL::BIGINT AS line
FROM binaries WHERE false;
