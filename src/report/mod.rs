//! Records as text, for people and for programs.

mod adapters;
mod measured;
mod ops;
mod sheet;
mod verdicts;
pub mod words;

use clap::ValueEnum;
use serde::Serialize;

pub use adapters::AdapterRow;
pub use measured::{bench, capacities};
pub use ops::{OpRow, ops};
use sheet::Sheet;
pub use verdicts::{Verdict, verdicts};

use crate::results::cells::{csv_header, csv_record};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Markdown,
    Csv,
    Json,
}

/// CSV and JSON have every column of `records`. The tables are `sheets`, which have what a person needs.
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
