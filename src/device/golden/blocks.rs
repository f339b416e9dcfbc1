//! A file with some rows in one of ggml's block formats, their values, and their product with a vector.

use super::Run;
use super::file::File;
use crate::compute::graph::Graph;
use crate::compute::ops::embed::Embed;
use crate::compute::ops::linear::Terms;
use crate::compute::tensor::{Contents, Dtype, Lookup};

/// One token, a few, and a chunk, which each have kernels of their own.
const TOKENS: [u64; 3] = [1, 3, 19];

pub fn runs(file: &File) -> Result<Vec<Run>, String> {
    let name = file.option::<String>("type")?.to_lowercase();
    let known = Dtype::named(&name).and_then(|dtype| Some((dtype, dtype.encoding().format?)));
    let (dtype, format) = known.ok_or(format!("the type {name:?} is unknown"))?;
    let ([rows, cols], blocks) = (file.shape("values")?, &file.get("blocks")?.values);
    if !cols.is_multiple_of(dtype.row_align()) || blocks.len() as u64 != dtype.bytes_of(rows * cols) {
        return Err(format!("blocks does not hold {rows} rows of {cols} values in {name}"));
    }
    let mut graph = Graph::default();
    let packs = format.pack(&blocks.iter().map(|&byte| byte as u8).collect::<Vec<_>>());
    let table = graph.input("blocks", &[rows, cols], Contents::Bytes(packs));
    graph.stored_as(dtype, table);
    graph.uncut(2, table);
    let mut run = Run::new(graph);

    // Each row has an expectation of its own, so that a row of outliers cannot hide the errors of another.
    for (row, values) in (0..).zip(file.get("values")?.values.chunks(cols as usize)) {
        let lookup = Lookup::ByPosition { period: 1, stride: 1, offset: row };
        let looked_up = run.graph.embed(Embed::plain(lookup), table, None, &[1]);
        run.expect_in(looked_up, "values", values.to_vec(), values)?;
    }
    let (x, y) = (&file.get("x")?.values, &file.get("y")?.values);
    for tokens in TOKENS {
        let input = run.graph.noise("x", &[tokens, cols]);
        run.give_to(input, "x", x.repeat(tokens as usize))?;
        let product = run.graph.linear("y", Terms::of(input, table));
        run.expect_in(product, "y", y.repeat(tokens as usize), y)?;
    }
    Ok(vec![run])
}
