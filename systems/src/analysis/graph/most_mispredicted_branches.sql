-- Conditional branches by their mispredictions.
CREATE OR REPLACE VIEW most_mispredicted_branches AS
SELECT * FROM conditional_branches
WHERE mispredicts > 0
ORDER BY mispredicts DESC, binary_id, address;
