//! The list of kernels that `shader` prints.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Sheet, headers};
use crate::compute::graph::Definition;
use crate::compute::kernels::{Need, Tried, Variant};

/// One variant of one op.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelRow {
    pub kernel: String,
    pub template: String,
    pub lanes: u32,
    pub needs: Option<String>,
    pub tuned_on_gpus: bool,
    /// The side of the cooperative matrices, if the variant uses them.
    pub matrix_side: Option<u32>,
}

impl KernelRow {
    pub fn new(op: &Definition, variant: &Variant) -> Self {
        let needs: Vec<_> = variant.needs.iter().map(ToString::to_string).collect();
        Self {
            kernel: variant.name.clone(),
            template: op.template_of(variant),
            lanes: variant.lanes,
            tuned_on_gpus: variant.tried != Tried::Nowhere && !variant.needs.contains(&Need::Software),
            matrix_side: variant.matrix_side(),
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
