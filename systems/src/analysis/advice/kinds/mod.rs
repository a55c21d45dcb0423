//! A file for each kind of finding. `docs/advice.md` describes them for users.
//!
//! Where the profile counts instructions, a kind states time in them too: the time that an average
//! instruction takes, which is a third of a cycle or so.

mod atomic_in_loop;
mod division_by_invariant;
mod exceptions;
mod invariance;
mod io_by_character;
mod large_argument;
mod loop_not_vectorized;
mod own_stubs;
mod predictable;
mod scalar_loop;
mod small_function;
mod system_calls;
mod temporaries;
mod unoptimized_build;

use crate::core::Engine;

pub fn add_to(engine: &mut Engine) {
    engine.add_advice((
        atomic_in_loop::find,
        division_by_invariant::find,
        exceptions::find,
        io_by_character::find,
        large_argument::find,
        loop_not_vectorized::find,
        own_stubs::find,
        predictable::find_calls,
        predictable::find_switches,
        small_function::find,
        system_calls::find,
        temporaries::find,
        unoptimized_build::find,
    ));
}
