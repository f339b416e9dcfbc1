//! Tests that run on every adapter that the machine has.

mod golden;
mod variants;
mod verification;

use std::rc::Rc;

use super::Session;
use crate::graph::Graph;
use crate::kernels::{Variant, variant};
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

/// The variants that the adapter can use for some node of `graph`.
fn variants_for(graph: &Graph, session: &Session) -> Vec<Variant> {
    let usable = |variant: &Variant| {
        variant.runs_on(&session.adapter) && graph.nodes.iter().any(|n| variant.computes(n))
    };
    let variants: Vec<_> = variant::ALL.iter().copied().filter(usable).collect();
    assert!(!variants.is_empty());
    variants
}
