//! The fields that tell one card from another.

use std::cmp::Reverse;

use super::Row;
use crate::base::text::tidied;
use crate::compute::adapter::{AdapterKind, Backend};

/// The cards of one file are in the order of this key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    kind: AdapterKind,
    backend: Backend,
    name: String,
    driver: String,
    sizes: Reverse<[Option<u64>; 2]>,
    label: Option<String>,
}

impl Identity {
    pub fn of(row: &Row) -> Self {
        Self {
            kind: row.device.adapter_kind,
            backend: row.device.backend,
            name: tidied(&row.device.adapter),
            driver: tidied(&row.device.driver),
            sizes: Reverse(Self::sizes(row)),
            label: row.label.clone(),
        }
    }

    /// The card's memory and the process limit.
    pub fn sizes(row: &Row) -> [Option<u64>; 2] {
        [row.memory.nominal_bytes(row.device.backend), row.conditions.process_limit_bytes]
    }

    pub fn under_any_driver(self) -> Self {
        Self { driver: String::new(), ..self }
    }

    pub fn under_any_label(self) -> Self {
        Self { label: None, ..self }
    }

    pub fn of_any_size(self) -> Self {
        Self { kind: AdapterKind::default(), sizes: Reverse([None; 2]), ..self }
    }
}
