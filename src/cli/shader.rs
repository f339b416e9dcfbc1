//! `shader`: the list of kernels, and the WGSL of any of them.

use indexmap::IndexSet;

use super::setup::named;
use super::{Answer, print};
use crate::Error;
use crate::compute::graph::Node;
use crate::compute::kernels::{Dialect, Need, Variant};
use crate::compute::ops;
use crate::compute::plan::Kernel;
use crate::compute::tensor::{Dtype, Loop};
use crate::device::verify::cases;
use crate::report::{self, Format, KernelRow};
use crate::survey::suite::ShapeFlags;
use crate::workload::lengths::at_most_one;
use crate::workload::{Block, Request};

pub fn list(format: Format) -> Result<Answer, Error> {
    let rows: Vec<_> = ops::variants().map(|(op, variant)| KernelRow::new(op, variant)).collect();
    print(&report::render(format, &rows, &[report::kernels(&rows)]))?;
    Ok(Answer::Yes)
}

/// Prints a kernel's WGSL as the GPU receives it.
pub fn source(
    name: &str,
    workload: Option<&str>,
    op: Option<&str>,
    shape: &ShapeFlags,
) -> Result<Answer, Error> {
    let known = find(name)?;
    let nodes = nodes(workload, shape)?;
    let has_name = |variant: &&Variant| variant.name == name;
    let computed: Vec<_> =
        nodes.iter().filter_map(|node| Some((node, node.variants().find(has_name)?))).collect();
    if computed.is_empty() {
        let of_its_ops = nodes.iter().find(|node| node.definition.variants.iter().any(|v| has_name(&v)));
        return Err(mismatch(known, of_its_ops, workload));
    }
    let Some(&(node, variant)) = computed.iter().find(|(node, _)| op.is_none_or(|op| node.name() == op))
    else {
        let names: IndexSet<_> = computed.iter().map(|(node, _)| node.name()).collect();
        return Err(Error::input(
            format_args!("--op {:?} is not an op that {name} computes here", op.unwrap_or_default()),
            format_args!("try one of {}", Vec::from_iter(names).join(", ")),
        ));
    };
    let names = Vec::from_iter(node.operands.iter().map(|own| format!("{} in {}", own.name, own.dtype)));
    print(&format!(
        "// {name}, for the op {} on {}.\n// It takes at most {} bytes of workgroup memory.\n\n{}",
        node.name(),
        names.join(", "),
        variant.workgroup_bytes(node.space[Loop::Col].len()),
        Kernel::new(variant, node).shader.wgsl(Dialect::GPU),
    ))?;
    Ok(Answer::Yes)
}

/// Returns the workload's nodes, or the nodes of the verification cases if no workload is given.
fn nodes(workload: Option<&str>, shape: &ShapeFlags) -> Result<Vec<Node>, Error> {
    at_most_one("batch", shape.dimensions.batches()).and(at_most_one("seq", shape.dimensions.seqs()))?;
    if let Some(name) = workload {
        let workload = shape.applied_to(named(name)?)?;
        return workload.validate().map(|()| workload.graph().nodes);
    }
    let given = shape.applied_to(Request::new(Block::Layer))?;
    if given != (Request { dtype: given.dtype, ..Request::new(Block::Layer) }) {
        return Err(Error::input(
            "the flags of a shape need a workload",
            "name one after the kernel, such as layer",
        ));
    }
    let cases = cases::all().into_iter().filter(|case| case.graph.dtype == given.dtype());
    Ok(cases.flat_map(|case| case.graph.nodes).collect())
}

fn find(name: &str) -> Result<&'static Variant, Error> {
    let variants = || ops::variants().map(|(_, variant)| variant);
    variants().find(|variant| variant.name == name).ok_or_else(|| {
        let start = name.trim_end_matches('*').replace('_', "-");
        let near: IndexSet<_> =
            variants().map(|v| v.name.as_str()).filter(|known| known.starts_with(&start)).take(4).collect();
        let fix = match (name.contains('+'), near.is_empty()) {
            (true, _) => "give one kernel at a time".into(),
            (false, true) => "`vramceil shader` lists them".into(),
            (false, false) => {
                format!("try {}; `vramceil shader` lists them all", Vec::from_iter(near).join(", "))
            }
        };
        Error::input(format_args!("there is no kernel {name:?}"), fix)
    })
}

/// Why a variant computes no node of a workload. `node` is one of the variant's op, if the workload has any.
fn mismatch(variant: &Variant, node: Option<&Node>, workload: Option<&str>) -> Error {
    let name = &variant.name;
    let Some(node) = node else {
        return Error::input(
            format_args!("{} has no op that {name} computes", workload.unwrap_or("this workload")),
            "try the workload layer, with --pass train for gradients or --pass decode for serving; attention's kernels need --attention fused",
        );
    };
    let [rows, cols, _] = node.space.inner_lengths();
    if !variant.suits_rows(rows) {
        let fix = "change --pass, --batch or --chunk; `vramceil shader` lists each kernel's limit";
        let tokens = if rows == 1 { "one token".into() } else { format!("{rows} tokens") };
        return Error::input(format_args!("{name} is not made for steps of {tokens}"), fix);
    }
    if variant.needs.contains(&Need::Blocks) {
        return Error::input(
            format_args!("{name} takes only weights in a block format"),
            "try --weights q4_k_m",
        );
    }
    match Dtype::all().find(|&dtype| variant.computes(dtype, cols)) {
        Some(dtype) => Error::input(
            format_args!("{name} does not compute in {}", node.dtype),
            format_args!("try --dtype {dtype}"),
        ),
        None => Error::input(
            format_args!("{name} does not take heads or rows of {cols} values"),
            "make them narrower; `vramceil shader` lists each kernel's limit",
        ),
    }
}
