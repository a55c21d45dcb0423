-- Conditional branches that go one way at least 95% of the time, hottest first.
CREATE OR REPLACE VIEW biased_branches AS
SELECT * FROM conditional_branches
WHERE greatest(taken, executions - taken) >= 0.95 * executions
ORDER BY executions DESC, binary_id, address;
