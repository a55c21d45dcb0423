//! What a Rust program has added to dynoscope.

use std::sync::Arc;

use dynoscope_systems::core::Plugin;
use dynoscope_systems::profile::ProfileFormat;

#[derive(Clone, Default)]
pub struct Extensions {
    pub plugins: Vec<Arc<dyn Plugin>>,
    pub formats: Vec<Arc<dyn ProfileFormat>>,
}
