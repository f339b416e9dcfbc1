//! Reading back a result file as this program wrote it.

use std::path::Path;

use csv::StringRecord;

use super::cells::unprotect;
use super::{Row, SCHEMA_VERSION, Stamp};
use crate::Error;
use crate::units::{MIB, format_bytes};

/// Some 400,000 rows.
const MAX_FILE_BYTES: u64 = 256 * MIB;

pub fn read_rows(path: &Path) -> Result<Vec<Row>, Error> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::input(
            format_args!("cannot read {}: {cause}", path.display()),
            "give a result file as vramceil wrote it",
        )
    };
    if path.metadata().map_err(|error| refuse(&error))?.len() > MAX_FILE_BYTES {
        return Err(refuse(&format_args!("it is over {}", format_bytes(MAX_FILE_BYTES))));
    }
    let mut reader = csv::Reader::from_path(path).map_err(|error| refuse(&error))?;
    let header = reader.headers().map_err(|error| refuse(&error))?.clone();
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.map_err(|error| refuse(&error))?;
        let line = record.position().map_or(0, csv::Position::line);
        let row = parse(&record.iter().map(unprotect).collect(), &header);
        rows.push(row.map_err(|cause| refuse(&format_args!("line {line}: {cause}")))?);
    }
    Ok(rows)
}

/// Each group of columns is read by itself, since `csv` guesses the types of flattened fields.
fn parse(record: &StringRecord, header: &StringRecord) -> Result<Row, String> {
    fn group<'a, T: serde::Deserialize<'a>>(
        record: &'a StringRecord,
        header: &'a StringRecord,
    ) -> Result<T, String> {
        record.deserialize(Some(header)).map_err(|error| match error.kind() {
            csv::ErrorKind::Deserialize { err, .. } => {
                match err.field().and_then(|field| header.get(field as usize)) {
                    Some(column) => format!("column {column}: {}", err.kind()),
                    None => err.kind().to_string(),
                }
            }
            _ => error.to_string(),
        })
    }

    let stamp: Stamp = group(record, header)?;
    if stamp.schema_version > SCHEMA_VERSION {
        return Err(format!("schema version {} needs a newer vramceil", stamp.schema_version));
    }
    Ok(Row {
        stamp,
        device: group(record, header)?,
        shape: group(record, header)?,
        finding: group(record, header)?,
        footprint: group(record, header)?,
        roofline: group(record, header)?,
        memory: group(record, header)?,
        conditions: group(record, header)?,
    })
}
