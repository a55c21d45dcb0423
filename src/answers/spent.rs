//! The two things that paths and lines are charged with.

use dynoscope_schemas::tables::{SourceCalleeRow, SourceLineRow, StackRow};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spent {
    Cost,
    /// Time off the CPU.
    Wait,
}

impl Spent {
    pub fn of(is_waiting: bool) -> Self {
        if is_waiting { Self::Wait } else { Self::Cost }
    }

    /// How the names of columns and JSON keys end.
    pub fn word(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::Wait => "wait",
        }
    }

    pub fn in_node(self, node: &StackRow) -> i64 {
        self.choose(node.self_cost, node.self_wait)
    }

    pub fn below_node(self, node: &StackRow) -> i64 {
        self.choose(node.inclusive_cost, node.inclusive_wait)
    }

    pub fn by_line(self, line: &SourceLineRow) -> i64 {
        self.choose(line.own_cost, line.own_wait)
    }

    pub fn in_callee(self, callee: &SourceCalleeRow) -> i64 {
        self.choose(callee.cost, callee.wait)
    }

    fn choose(self, cost: i64, wait: Option<i64>) -> i64 {
        match self {
            Self::Cost => cost,
            Self::Wait => wait.unwrap_or(0),
        }
    }
}
