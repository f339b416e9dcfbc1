//! Why a request could not be carried out. When a probe runs out of memory, that is a result and not an
//! error.

/// An error whose message says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request itself is wrong: a shape, a size or an adapter's name.
    #[error("{0}")]
    Input(String),
    /// The machine cannot serve the request: no adapter, or a file that cannot be written.
    #[error("{0}")]
    Environment(String),
    /// The adapter could not hold the workload, or computed it wrongly. [`Failure`](crate::Failure) tells
    /// which.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn input(cause: impl std::fmt::Display, fix: impl std::fmt::Display) -> Self {
        Self::Input(format!("{cause}\n  {fix}"))
    }

    pub(crate) fn environment(cause: impl std::fmt::Display, fix: impl std::fmt::Display) -> Self {
        Self::Environment(format!("{cause}\n  {fix}"))
    }
}
