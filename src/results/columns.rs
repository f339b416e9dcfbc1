//! Converts any serialisable record to named cells, and to a line of CSV.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::text::printable;

/// A spreadsheet would take text that starts with one of these for a formula.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// The record's fields, in order.
pub fn fields(record: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(record) {
        Ok(Value::Object(fields)) => fields,
        other => unreachable!("records are structs of plain values, but one gave {other:?}"),
    }
}

pub fn csv_header(record: &impl Serialize) -> Vec<u8> {
    csv_line(fields(record).into_iter().map(|(name, _)| name))
}

pub fn csv_record(record: &impl Serialize) -> Vec<u8> {
    csv_line(fields(record).values().map(csv_cell))
}

/// Returns the record as a line of CSV in the order of `columns`. Those must include all of the record's
/// fields, and may include others.
pub fn csv_record_under(columns: &[String], record: &impl Serialize) -> Vec<u8> {
    let fields = fields(record);
    csv_line(columns.iter().map(|name| fields.get(name).map(csv_cell).unwrap_or_default()))
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => protect(printable(text)),
        other => other.to_string(),
    }
}

fn csv_line(cells: impl Iterator<Item = String>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells).expect("memory can be written");
    writer.into_inner().expect("memory can be flushed")
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(FORMULA_STARTS)
}

fn protect(text: String) -> String {
    if looks_like_formula(&text) { format!("'{text}") } else { text }
}

/// Removes the apostrophe that `protect` adds to keep a spreadsheet from taking text for a formula.
pub fn unprotect(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| looks_like_formula(text)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_on_one_line() {
        let record = json!({"a": "=cmd()", "b": "x, \"y\"\n\u{1b}z", "c": null, "d": -1.5, "e": true});
        assert_eq!(csv_record(&record), b"'=cmd(),\"x, \"\"y\"\"  z\",,-1.5,true\n");
        for text in ["=1", "'=1", "'quoted'", " @x", "plain"] {
            assert_eq!(unprotect(&protect(text.into())), text);
        }
    }
}
