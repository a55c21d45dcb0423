-- The innermost line of each range. This folder cannot tell which files are your own.
CREATE OR REPLACE VIEW code_lines AS
SELECT run_id, binary_id, address, size, function_address, NULL::BOOLEAN AS is_own, file, line FROM lines;
