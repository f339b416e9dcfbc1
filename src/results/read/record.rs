//! Parses a line's cells into a row, whatever the order of the columns and the spelling of the values.

use std::sync::LazyLock;

use csv::StringRecord;
use serde::de::value::Error as CellError;
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};

use super::number::{self, NumberError};
use super::style::{column_name, fractional_places, row_mark};
use crate::Error;
use crate::base::text::abridged;
use crate::results::columns::{fields, unprotect};
use crate::results::{Peaks, Row, SCHEMA_VERSION};

/// The columns, in the order of a row's fields.
static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| fields(&Row::default()).keys().cloned().collect());
/// The columns that a file must have, because without any one of them different searches could be mistaken
/// for one. The other columns may be missing.
const REQUIRED: &str = "run_id adapter backend driver adapter_kind workload pass optimizer checkpoint dtype \
    attention causal activation axis batch seq hidden ffn heads kv_heads layers bytes status evidence stage";
/// What R, pandas and spreadsheets write for an empty cell.
pub const EMPTY: [&str; 6] = ["", "NA", "N/A", "#N/A", "NaN", "null"];
const TRUE: [&str; 10] =
    ["true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "истина"];
const FALSE: [&str; 8] = ["false", "0", "no", "falsch", "faux", "falso", "onwaar", "ложь"];
const RESTORE: &str = "use the file as vramceil wrote it, or mend that cell";

/// What is wrong with a line.
pub struct Problem {
    column: Option<&'static str>,
    cause: String,
    fix: &'static str,
}

impl Problem {
    pub fn at(self, place: &str) -> Error {
        let column = self.column.map(|name| format!(", column {name}")).unwrap_or_default();
        Error::input(format_args!("{place}{column}: {}", self.cause), self.fix)
    }
}

/// The position in a file's header of each column in `NAMES`.
#[derive(Default)]
pub struct Columns {
    places: Vec<Option<usize>>,
    fractional: Vec<usize>,
    missing: Option<&'static str>,
    least_cells: usize,
    most_cells: usize,
}

impl Columns {
    pub fn new(header: &StringRecord) -> Result<Self, Problem> {
        let given: Vec<_> = header.iter().map(column_name).collect();
        let place = |name: &'static String| {
            let mut found = (0..given.len()).filter(|&at| given[at] == *name);
            match (found.next(), found.next()) {
                (place, None) => Ok(place),
                _ => Err(Problem {
                    column: Some(name),
                    cause: "the header has it twice".into(),
                    fix: "rename one",
                }),
            }
        };
        let places = NAMES.iter().map(place).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            missing: REQUIRED.split_whitespace().find(|name| !given.iter().any(|given| given == name)),
            least_cells: places.iter().flatten().max().map_or(0, |last| last + 1),
            most_cells: given.len(),
            fractional: fractional_places(header),
            places,
        })
    }

    pub fn is_short(&self, record: &StringRecord) -> bool {
        record.len() < self.least_cells
    }

    /// Returns the row, and whether its `flops` had lost digits. Spreadsheets drop digits from any number
    /// that long.
    pub fn row(&self, record: &StringRecord, file_mark: Option<char>) -> Result<(Row, bool), Problem> {
        if record.iter().skip(self.most_cells).any(|cell| !cell.trim().is_empty()) {
            let cause = "the row has more cells than the header".into();
            return Err(Problem { column: None, cause, fix: "mend or delete that line" });
        }
        let decimal_mark = row_mark(record, &self.fractional).or(file_mark);
        let mut cells = Cells { record, places: &self.places, taken: 0, decimal_mark, lost_flops: false };
        let version: u32 = cells.next_group()?;
        if version > SCHEMA_VERSION {
            let cause = format!(
                "schema version {version} is newer than this vramceil, which reads up to {SCHEMA_VERSION}"
            );
            return Err(Problem { column: None, cause, fix: "upgrade vramceil" });
        }
        if self.missing.is_some() {
            let fix = "use the file as vramceil wrote it, with all its columns";
            return Err(Problem { column: self.missing, cause: "the header lacks it".into(), fix });
        }
        cells.taken = 0;
        let row = Row {
            stamp: cells.next_group()?,
            device: cells.next_group()?,
            label: cells.next_group()?,
            shape: cells.next_group()?,
            finding: cells.next_group()?,
            timed: cells.next_group()?,
            footprint: cells.next_group()?,
            peaks: Peaks { medians: cells.next_group()?, intervals: cells.next_group()? },
            memory: cells.next_group()?,
            limits: cells.next_group()?,
            conditions: cells.next_group()?,
            system: cells.next_group()?,
            sensed: cells.next_group()?,
            sustained: cells.next_group()?,
        };
        Ok((row, cells.lost_flops))
    }
}

/// Hands serde the cells in the order of `NAMES`.
struct Cells<'a> {
    record: &'a StringRecord,
    places: &'a [Option<usize>],
    taken: usize,
    decimal_mark: Option<char>,
    lost_flops: bool,
}

impl<'a> Cells<'a> {
    fn next_group<T: Deserialize<'a>>(&mut self) -> Result<T, Problem> {
        T::deserialize(&mut *self).map_err(|complaint| Problem {
            column: Some(&NAMES[self.taken - 1]),
            cause: complaint.to_string(),
            fix: RESTORE,
        })
    }

    /// Returns the next cell without consuming it, or `None` if the file lacks that column.
    fn peek(&self) -> Option<&'a str> {
        self.places[self.taken].map(|place| self.record[place].trim())
    }

    fn take(&mut self) -> Option<&'a str> {
        let cell = self.peek();
        self.taken += 1;
        cell
    }

    fn number<T: Default>(
        &mut self,
        read: fn(&str, Option<char>) -> Result<T, NumberError>,
    ) -> Result<T, CellError> {
        let Some(cell) = self.take() else { return Ok(T::default()) };
        read(cell, self.decimal_mark)
            .map_err(|flaw| de::Error::custom(format_args!("`{}` {flaw}", abridged(cell))))
    }
}

impl<'a> Deserializer<'a> for &mut Cells<'a> {
    type Error = CellError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CellError> {
        visitor.visit_u64(self.number(number::whole)?)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CellError> {
        visitor.visit_f64(self.number(number::real)?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CellError> {
        visitor.visit_str(unprotect(self.take().unwrap_or_default()))
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CellError> {
        let word = self.take().unwrap_or(FALSE[0]).to_lowercase();
        match (TRUE.contains(&word.as_str()), FALSE.contains(&word.as_str())) {
            (false, false) => {
                Err(de::Error::custom(format_args!("`{}` is neither true nor false", abridged(word))))
            }
            (truth, _) => visitor.visit_bool(truth),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, CellError> {
        let cell = self.take().unwrap_or_default();
        match words.iter().find(|word| word.eq_ignore_ascii_case(cell)) {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => {
                Err(de::Error::custom(format_args!("`{}` is none of {}", abridged(cell), words.join(", "))))
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, CellError> {
        let cell = self.peek().unwrap_or_default();
        let is_lost = NAMES[self.taken] == "flops"
            && number::whole(cell, self.decimal_mark) == Err(NumberError::LostDigits);
        if !is_lost && !EMPTY.contains(&cell) {
            return visitor.visit_some(self);
        }
        self.lost_flops |= is_lost;
        self.taken += 1;
        visitor.visit_none()
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, CellError> {
        visitor.visit_seq(self)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 char str bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}

impl<'a> de::SeqAccess<'a> for Cells<'a> {
    type Error = CellError;

    fn next_element_seed<T: de::DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, CellError> {
        seed.deserialize(self).map(Some)
    }
}
