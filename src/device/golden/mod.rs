//! Loads reference files from PyTorch and ggml as graphs, each with its inputs and its expected results.

mod blocks;
mod checkpoint;
mod designs;
mod file;
mod model;
mod operator;

use std::path::{Path, PathBuf};

use crate::Error;
use crate::compute::graph::Graph;
use crate::compute::tensor::{Contents, TensorId};

/// The error allowed, as a share of a tensor's largest reference value.
const OF_LARGEST: f32 = 1e-4;
/// The absolute error allowed for a tensor that is zero in exact arithmetic, or for an element of GELU near
/// zero.
const ABSOLUTE: f32 = 1e-5;

/// One way of computing a file's results.
pub struct Run {
    pub graph: Graph,
    pub expectations: Vec<Expectation>,
}

pub struct Expectation {
    /// The tensor's name in the file.
    pub name: String,
    pub tensor: TensorId,
    /// The step, counted from 1, after which the tensor must have these values.
    pub step: u32,
    /// The expected values, in the graph's layout.
    values: Vec<f32>,
    /// The largest magnitude in the whole tensor in the file, of which `values` may be only a part.
    largest: f32,
    /// Whether each element's tolerance follows its own magnitude. That catches errors that large elements
    /// would hide.
    by_element: bool,
}

impl Expectation {
    /// Returns two figures: the largest error divided by the largest reference value, and the largest error
    /// as a share of what is allowed.
    pub fn errors(&self, got: &[f32]) -> (f64, f64) {
        assert_eq!(got.len(), self.values.len(), "{} was checked on loading", self.name);
        let is_zero = self.largest < 1e-12;
        let (mut relative, mut share) = (0.0_f32, 0.0_f32);
        for (got, want) in got.iter().zip(&self.values) {
            let error = Some((got - want).abs()).filter(|error| error.is_finite()).unwrap_or(f32::MAX);
            let allowed = match (self.by_element, is_zero) {
                (false, false) => OF_LARGEST * self.largest,
                _ => ABSOLUTE + OF_LARGEST * want.abs(),
            };
            relative = relative.max(error / if is_zero { 1.0 } else { self.largest });
            share = share.max(error / allowed);
        }
        (relative.min(f32::MAX).into(), share.min(f32::MAX).into())
    }
}

impl Run {
    fn new(graph: Graph) -> Self {
        Self { graph, expectations: Vec::new() }
    }

    fn find(&self, ours: &str, theirs: &str) -> Result<TensorId, String> {
        self.graph.find(ours).ok_or(format!("{theirs} has no counterpart"))
    }

    /// Checks that the graph's tensor has `count` values, as the file's `theirs` does.
    fn check_count(&self, id: TensorId, theirs: &str, count: usize) -> Result<(), String> {
        let expected = self.graph[id].rows().saturating_mul(self.graph[id].cols());
        if count as u64 == expected {
            Ok(())
        } else {
            Err(format!("{theirs} has {count} values, not {expected}"))
        }
    }

    fn give(&mut self, ours: &str, theirs: &str, values: Vec<f32>) -> Result<(), String> {
        self.give_to(self.find(ours, theirs)?, theirs, values)
    }

    fn give_to(&mut self, id: TensorId, theirs: &str, values: Vec<f32>) -> Result<(), String> {
        self.check_count(id, theirs, values.len())?;
        self.graph.tensors[id.0].contents = Contents::Values(values);
        Ok(())
    }

    fn expect(
        &mut self,
        ours: &str,
        theirs: &str,
        values: Vec<f32>,
        whole: &[f32],
    ) -> Result<&mut Expectation, String> {
        self.expect_in(self.find(ours, theirs)?, theirs, values, whole)
    }

    fn expect_in(
        &mut self,
        tensor: TensorId,
        theirs: &str,
        values: Vec<f32>,
        whole: &[f32],
    ) -> Result<&mut Expectation, String> {
        self.check_count(tensor, theirs, values.len())?;
        self.graph.keep(tensor, &self.graph[tensor].name.clone());
        let largest = whole.iter().fold(0.0, |largest, value| value.abs().max(largest));
        Ok(self.expectations.push_mut(Expectation {
            name: theirs.into(),
            tensor,
            step: 1,
            values,
            largest,
            by_element: false,
        }))
    }
}

fn refuse(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::input(
        format_args!("{}: {cause}", path.display()),
        "give an operator's .safetensors file, a model's folder, or a folder of those, as golden.py makes them",
    )
}

/// Lists the cases at `path`. That is `path` itself, or its entries if it is a folder of cases.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.to_str().is_none() {
        return Err(refuse(path, "the name is not Unicode"));
    }
    let is_case = |path: &Path| {
        path.join("config.json").is_file() || path.extension().is_some_and(|e| e == "safetensors")
    };
    if !path.is_dir() || is_case(path) {
        return Ok(vec![path.into()]);
    }
    let entries = path.read_dir().map_err(|error| refuse(path, error))?.flatten().map(|entry| entry.path());
    let mut cases: Vec<_> = entries.filter(|path| is_case(path) && path.to_str().is_some()).collect();
    cases.sort();
    if cases.is_empty() { Err(refuse(path, "the folder has no cases")) } else { Ok(cases) }
}

/// Returns a run for each way to compute the case: in inference, in serving and in training, and with each
/// kind of attention.
pub fn load(path: &Path) -> Result<Vec<Run>, Error> {
    if path.is_dir() { model::runs(path) } else { operator::runs(path) }.map_err(|cause| refuse(path, cause))
}
