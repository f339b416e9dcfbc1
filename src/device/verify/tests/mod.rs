//! Tests that run on every adapter that the machine has.

mod golden;
mod ops;
mod verification;

use std::rc::Rc;

use crate::compute::adapter;
use crate::device::exec::Session;
use crate::device::gpu;

/// Every adapter, or those that `VRAMCEIL_TEST_ADAPTERS` lists with commas between them. Fails, with what
/// to install, if one is missing.
fn sessions() -> impl Iterator<Item = Rc<Session>> {
    let (mut adapters, listed) =
        (gpu::adapters(), std::env::var("VRAMCEIL_TEST_ADAPTERS").unwrap_or("all".into()));
    let select =
        |selector| adapter::select(&adapters, Some(selector)).unwrap_or_else(|error| panic!("{error}"));
    let chosen: Vec<_> = listed.split(',').flat_map(select).collect();
    adapters.retain(|adapter| chosen.contains(adapter));
    adapters.into_iter().map(|adapter| Session::open(adapter, |_| ()).unwrap())
}
