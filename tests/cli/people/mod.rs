//! The commands whose output people read: `functions`, `show`, `diff` and `report`.

mod diff;
mod functions;
mod gate;
mod scopes;
mod show;
mod terminal;
