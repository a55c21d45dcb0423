//! Room for the few descriptors that are held for each process or thread.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub struct RaisedFileLimit(Rlimit);

impl RaisedFileLimit {
    pub(crate) fn new() -> Self {
        let limit = getrlimit(Resource::Nofile);
        let raised = Rlimit {
            current: limit.maximum,
            ..limit
        };
        setrlimit(Resource::Nofile, raised).ok();
        Self(limit)
    }

    /// It only makes a system call, so a child can use it before its exec.
    pub fn restorer(&self) -> impl Fn() + use<> {
        let limit = self.0;
        move || _ = setrlimit(Resource::Nofile, limit)
    }
}

impl Drop for RaisedFileLimit {
    fn drop(&mut self) {
        self.restorer()();
    }
}
