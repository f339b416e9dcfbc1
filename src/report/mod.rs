//! Records as text, for people and for programs.

mod about;
mod adapters;
pub mod advice;
mod bench;
mod capacities;
mod comparison;
mod explanation;
pub mod figure;
mod grid;
mod kernels;
mod lineup;
pub mod matrix;
mod notes;
mod ops;
mod page;
mod sheet;
mod sustained;
pub mod uses;
mod verify;
pub mod words;

use clap::ValueEnum;
use serde::Serialize;

pub use about::{ListedTest, listed};
pub use adapters::AdapterRow;
pub use bench::bench;
pub use capacities::capacity_sheet;
pub use comparison::comparison;
pub use explanation::explanation;
pub use kernels::{KernelRow, kernels};
pub use ops::{OpRow, ops};
pub use page::{Writer, chart_files, page, writer_of};
use sheet::{Sheet, headers};
pub use sustained::sustained;
pub use verify::{VerifyRow, verdicts};

use crate::results::columns::{csv_header, csv_record};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Markdown,
    Csv,
    Json,
}

/// Renders a command's output. CSV and JSON have every column of `records`. The table formats show `sheets`,
/// which have only what a person needs.
pub fn render<T: Serialize + Default>(format: Format, records: &[T], sheets: &[Sheet]) -> String {
    let join = |render: fn(&Sheet) -> String| sheets.iter().map(render).collect::<Vec<_>>().join("\n");
    match format {
        Format::Table => join(Sheet::terminal),
        Format::Markdown => join(Sheet::markdown),
        Format::Csv => {
            let lines = [csv_header(&T::default())].into_iter().chain(records.iter().map(csv_record));
            String::from_utf8_lossy(&lines.flatten().collect::<Vec<_>>()).into_owned()
        }
        Format::Json => format!("{:#}\n", serde_json::json!(records)),
    }
}

/// Like [`render`], for records that have no default. In CSV, nested arrays and objects are written as JSON.
pub fn render_some(format: Format, records: &[impl Serialize], sheets: &[Sheet]) -> String {
    match format {
        Format::Json => format!("{:#}\n", serde_json::json!(records)),
        Format::Csv => {
            let lines = records.first().map(csv_header).into_iter().chain(records.iter().map(csv_record));
            String::from_utf8_lossy(&lines.flatten().collect::<Vec<_>>()).into_owned()
        }
        Format::Table | Format::Markdown => render::<()>(format, &[], sheets),
    }
}

/// Like [`render_some`], for a command whose answer is one object.
pub fn render_one(format: Format, record: &impl Serialize, sheets: &[Sheet]) -> String {
    match format {
        Format::Json => format!("{:#}\n", serde_json::json!(record)),
        _ => render_some(format, &[record], sheets),
    }
}
