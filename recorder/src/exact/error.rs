//! Why a program could not be counted.

use std::io;
use std::path::PathBuf;

use crate::trace::SpawnError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error("{} cannot be counted: {cause}", program.display())]
    Refused { program: PathBuf, cause: Refusal },
    #[error("cannot follow the program: {0}")]
    Io(#[from] io::Error),
}

/// What a program does that its translation could not do faithfully.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is 32-bit code, or makes that kind's system calls")]
    Legacy,
    #[error("it uses the gs register")]
    GsRegister,
    #[error("it has an instruction that is newer than dynoscope")]
    UnknownInstruction,
    #[error("it uses a restartable sequence")]
    RestartableSequence,
    #[error("it uses ptrace, or steps through its own code")]
    Debugging,
    #[error("it installs a seccomp filter")]
    Seccomp,
    #[error("it turns on a shadow stack")]
    ShadowStack,
    #[error("it traps accesses that are not aligned")]
    AlignmentChecks,
    #[error("it is set to gain privileges, which a traced program does not get")]
    Privileged,
    #[error("it forbids other processes to read its memory")]
    Unreadable,
    #[error("it uses the addresses from 0x550000000000 on, where its counted copy lies")]
    AddressesTaken,
    #[error("its limits on memory or open files leave no room for its counted copy")]
    NoRoom,
}

/// Why one stop of one thread could not be answered.
#[derive(Debug)]
pub enum Failure {
    /// It was killed meanwhile, and will say so at its next stop.
    Gone,
    Refused(Refusal),
    Io(io::Error),
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ESRCH) => Self::Gone,
            _ => Self::Io(error),
        }
    }
}
