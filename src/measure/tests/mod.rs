//! Tests that run on every adapter that the machine has.

mod golden;
mod variants;
mod verification;

use std::rc::Rc;

use super::Session;
use crate::{adapter, gpu};

/// Fails, with what to install, if there is no adapter. `VRAMCEIL_TEST_ADAPTERS` lists, with commas
/// between them, adapters that must be among those found.
fn sessions() -> impl Iterator<Item = Rc<Session>> {
    let adapters = gpu::adapters();
    let required = std::env::var("VRAMCEIL_TEST_ADAPTERS").unwrap_or("all".into());
    for selector in required.split(',') {
        adapter::select(&adapters, Some(selector)).unwrap_or_else(|error| panic!("{error}"));
    }
    adapters.into_iter().map(|adapter| Session::open(adapter, |_| ()).unwrap())
}
