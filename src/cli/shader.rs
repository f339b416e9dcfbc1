//! `shader`: the list of kernels, and the WGSL of any of them.

use indexmap::IndexSet;

use super::lengths::at_most_one;
use super::shape::{ShapeFlags, named};
use super::{Answer, print};
use crate::graph::Node;
use crate::plan::Kernel;
use crate::report::{self, Format, KernelRow};
use crate::survey::Halt;
use crate::verify::cases;
use crate::workload::{Block, Workload};
use crate::{Error, ops};

pub fn list(format: Format) -> Result<Answer, Halt> {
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
) -> Result<Answer, Halt> {
    let Some((definition, known)) = ops::variants().find(|(_, variant)| variant.name == name) else {
        return Err(Error::input(
            format_args!("there is no kernel {name:?}"),
            "`vramceil shader` lists them",
        )
        .into());
    };
    let nodes = nodes(workload, shape)?;
    let kernel_of =
        |node| Node::variants(node).find(|variant| variant.name == name).map(|variant| (node, variant));
    let computed: Vec<_> = nodes.iter().filter_map(kernel_of).collect();
    if computed.is_empty() {
        let (ops, needs) = (definition.folder, KernelRow::new(definition, known).needs);
        return Err(Error::input(
            format_args!("{name} computes no op of {} in {}", workload.unwrap_or("any case"), shape.dtype),
            format_args!(
                "it is for ops such as {ops}, and needs {}; change the workload, --pass or --dtype",
                needs.as_deref().unwrap_or("nothing else")
            ),
        )
        .into());
    }
    let Some(&(node, variant)) = computed.iter().find(|(node, _)| op.is_none_or(|op| node.op.name() == op))
    else {
        let names: IndexSet<_> = computed.iter().map(|(node, _)| node.op.name()).collect();
        return Err(Error::input(
            format_args!("--op {:?} is not an op that {name} computes here", op.unwrap_or_default()),
            format_args!("try one of {}", Vec::from_iter(names).join(", ")),
        )
        .into());
    };
    let source = Kernel::new(variant, node).shader.wgsl(false);
    print(&format!("// {name}, for the op {} in {}\n\n{source}", node.op.name(), node.dtype()))?;
    Ok(Answer::Yes)
}

/// Returns the workload's nodes, or the nodes of the verification cases if no workload is given.
fn nodes(workload: Option<&str>, shape: &ShapeFlags) -> Result<Vec<Node>, Error> {
    at_most_one("batch", shape.dimensions.batches()).and(at_most_one("seq", shape.dimensions.seqs()))?;
    if let Some(name) = workload {
        let workload = shape.over(named(name)?);
        return workload.validate().map(|()| workload.graph().nodes);
    }
    let plain = Workload { dtype: shape.dtype, ..Workload::new(Block::Layer) };
    if shape.over(plain.clone()) != plain {
        return Err(Error::input(
            "the flags of a shape need a workload",
            "name one after the kernel, such as layer",
        ));
    }
    let cases = cases::all().into_iter().filter(|case| case.graph.dtype == shape.dtype);
    Ok(cases.flat_map(|case| case.graph.nodes).collect())
}
