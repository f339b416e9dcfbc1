//! The library's interface for reading a suite.

use std::path::Path;

use crate::Error;
use crate::survey::suite;
use crate::workload::Workload;

/// The shapes that a suite's file times: each `[[search]]` at its reference size, and each `[[bench]]`.
///
/// ```
/// let suite = vramceil::Suite::read("suites/quick.toml")?;
/// let (name, workload) = &suite.shapes()[1];
/// assert_eq!((name.as_str(), workload.batch), ("gelu", 32));
/// # Ok::<(), vramceil::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Suite {
    shapes: Vec<(String, Workload)>,
    warnings: Vec<String>,
}

impl Suite {
    /// Reads a file as `vramceil run --suite` does.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (tests, warnings) = suite::read(path.as_ref())?;
        let shapes = suite::names(&tests)
            .into_iter()
            .zip(tests.into_iter().map(|test| Workload::of(test.workload)))
            .collect();
        Ok(Self { shapes, warnings })
    }

    /// Each shape, with the name that tables give its test.
    pub fn shapes(&self) -> &[(String, Workload)] {
        &self.shapes
    }

    /// Warnings about the file, such as a key that has no effect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
