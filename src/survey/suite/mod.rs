//! The tests to measure, from a suite's file or from flags. Both are read by the same code.

mod file;
mod flags;
mod selection;
#[cfg(test)]
mod tests;

pub use file::read;
pub use flags::{SearchFlags, ShapeFlags, WorkloadName};
pub use selection::{Selection, only_name};

use crate::probe::default_reference;
use crate::results::{Shape, name_tests};
use crate::workload::{Growth, Request};

/// One row of a capacity table: a search, or a bench of a fixed shape.
#[derive(Clone, Debug)]
pub struct Test {
    /// The name that a suite gives it.
    pub name: Option<String>,
    /// The shape that is timed. In a search, that is the reference size.
    pub workload: Request,
    pub growth: Option<Growth>,
}

impl Test {
    pub fn bench(workload: Request) -> Self {
        Self { name: None, workload, growth: None }
    }

    /// `reference` is the size to time along the axis that grows. The search's nearest size is taken for it.
    pub fn search(growth: Growth, reference: Option<u64>) -> Self {
        let nearest = |size: u64| (size / growth.step()).clamp(1, growth.max_steps());
        let steps = reference.map_or_else(|| default_reference(&growth), nearest);
        Self { name: None, workload: growth.at(steps), growth: Some(growth) }
    }

    /// The settings that the test holds fixed, and a search's reference size.
    pub fn split(&self) -> (Shape, Option<u64>) {
        Shape::new(&self.workload, self.growth.as_ref().map(|growth| growth.axis)).split()
    }

    pub fn shape(&self) -> Shape {
        self.split().0
    }
}

/// What tables call each of `tests`.
pub fn names(tests: &[Test]) -> Vec<String> {
    let shapes: Vec<_> = tests.iter().map(Test::shape).collect();
    let names = name_tests(shapes.iter().zip(tests).map(|(shape, test)| (shape, test.name.as_deref())));
    shapes.iter().map(|shape| names[shape].clone()).collect()
}
