//! The list of kernels that `shader` prints.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Sheet, headers};
use crate::graph::Definition;
use crate::kernels::Variant;

/// One variant of one op.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelRow {
    pub kernel: String,
    pub template: String,
    pub lanes: u32,
    pub needs: Option<String>,
}

impl KernelRow {
    pub fn new(op: &Definition, variant: &Variant) -> Self {
        let needs: Vec<_> = variant.needs.iter().map(ToString::to_string).collect();
        Self {
            kernel: variant.name.clone(),
            template: op.template_of(variant),
            lanes: variant.lanes,
            needs: (!needs.is_empty()).then(|| needs.join("; ")),
        }
    }
}

/// Lists the kernels. Variants that share a name share one line.
pub fn kernels(rows: &[KernelRow]) -> Sheet {
    let by_name: IndexMap<_, _> = rows.iter().map(|row| (&row.kernel, &row.needs)).collect();
    Sheet {
        header: headers(&["kernel", "needs"]),
        rows: by_name
            .into_iter()
            .map(|(name, needs)| vec![name.clone(), needs.clone().unwrap_or_default()])
            .collect(),
        notes: vec!["`vramceil shader KERNEL` prints the WGSL of one.".into()],
        ..Sheet::default()
    }
}
