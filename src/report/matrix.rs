//! Tables of pooled results, with a row for each workload and a column for each card.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::capacities::{at_full_speed, marks, matrix_units_note};
use super::labels::card_names;
use super::{Labels, Sheet, headers, words};
use crate::results::{Capacity, Card, Cell, Evidence, Shape, safe_on_all};
use crate::status::word;
use crate::units::{format_bytes, three_digits};

/// Returns sheets of each card's ceilings and of its speed at them. Software adapters get separate sheets.
pub fn matrix(cards: &[Card], with_safe: bool) -> Vec<Sheet> {
    let cards: Vec<_> = cards.iter().filter(|card| card.grown().next().is_some()).collect();
    let sheets = |cards: &[&Card]| {
        let matrix = CardTable::new(cards);
        [matrix.capacities(with_safe), matrix.speeds()]
    };
    cards.chunk_by(|a, b| a.is_software() == b.is_software()).flat_map(sheets).collect()
}

struct CardTable<'a> {
    cards: &'a [&'a Card],
    names: Vec<String>,
    shapes: Vec<&'a Shape>,
    labels: Labels,
}

impl<'a> CardTable<'a> {
    fn new(cards: &'a [&'a Card]) -> Self {
        let mut shapes: IndexSet<_> =
            cards.iter().flat_map(|card| card.grown()).map(|cell| &cell.capacity.shape).collect();
        shapes.sort_by_cached_key(|shape| shape.order());
        let labels = Labels::new(shapes.iter().copied());
        Self { cards, names: card_names(cards), shapes: shapes.into_iter().collect(), labels }
    }

    fn sheet(
        &self,
        title: &str,
        second: (&str, impl Fn(&Shape) -> String),
        text: fn(&Capacity) -> String,
    ) -> Sheet {
        let row = |shape: &&Shape| {
            let cell =
                |card: &&Card| card.cells.get(*shape).map_or("–".into(), |cell| text(&cell.capacity));
            [self.labels.label(shape), second.1(shape)]
                .into_iter()
                .chain(self.cards.iter().map(cell))
                .collect()
        };
        let kind = if self.cards[0].is_software() { "software adapters, which are not GPUs" } else { "GPUs" };
        Sheet {
            title: format!("{title} {kind}"),
            header: [headers(&["workload", second.0]), self.names.clone()].concat(),
            figures: (2..2 + self.cards.len()).collect(),
            by_card: true,
            rows: self.shapes.iter().map(row).collect(),
            notes: Vec::new(),
        }
    }

    fn capacities(&self, with_safe: bool) -> Sheet {
        let mut sheet =
            self.sheet("The largest size on", ("axis", |shape: &Shape| word(&shape.axis)), marked_ceiling);
        let cells = || self.cards.iter().flat_map(|card| card.grown());
        sheet.notes.extend(self.labels.notes().into_iter().chain(marks(cells().map(|cell| &cell.capacity))));
        if cells().count() < self.cards.len() * self.shapes.len() {
            sheet.notes.push("– Not measured.".into());
        }
        if with_safe {
            let safe = safe_on_all(self.cards);
            sheet.figures.push(sheet.header.len());
            sheet.header.push("safe on all".into());
            for (row, &shape) in sheet.rows.iter_mut().zip(&self.shapes) {
                let least = safe.iter().find(|least| least.shape == *shape);
                row.push(least.map_or("–".into(), |least| words::held(least)));
            }
        }
        for (card, name) in self.cards.iter().zip(&self.names) {
            sheet.notes.push(format!("{name}: {}.", description(card)));
            sheet.notes.extend(card.grown().filter_map(|cell| self.caveat(name, cell)));
        }
        sheet
    }

    fn caveat(&self, card: &str, Cell { capacity, most, reset_at, search }: &Cell) -> Option<String> {
        let (size, held) = (|size| words::size(capacity.shape.axis, size), capacity.full_speed_ceiling?);
        let caveats = [
            search.first.conditions.shared_adapter.then(|| "another run was using the adapter".into()),
            (*most > held).then(|| format!("another run held {}", size(*most))),
            (reset_at.filter(|_| !capacity.ends_in_reset()))
                .map(|at| format!("another run hung or was reset at {}", size(at))),
            words::bracket(capacity),
        ];
        let caveats: Vec<String> = caveats.into_iter().flatten().collect();
        (!caveats.is_empty())
            .then(|| format!("{card}, {}: {}.", self.labels.label(&capacity.shape), caveats.join("; ")))
    }

    fn speeds(&self) -> Sheet {
        let unit = |shape: &Shape| {
            let found = self.cards.iter().find_map(|card| at_full_speed(&card.cells.get(shape)?.capacity));
            found.and_then(|found| words::rating(shape, found)).map_or("", |(_, unit)| unit).to_string()
        };
        let mut sheet = self.sheet("The speed at that size on", ("unit", unit), |capacity| {
            let Some((found, rate)) = at_full_speed(capacity)
                .and_then(|found| Some((found, words::rating(&capacity.shape, found)?.0)))
            else {
                return String::new();
            };
            format!(
                "{}{} {:>4}",
                sampled_mark(capacity),
                three_digits(rate),
                words::peak(&capacity.shape, found)
            )
        });
        sheet.rows.retain(|row| !row[1].is_empty());
        sheet.notes.push(
            "Beside each is its share of the speed of an FMA shader, or of a copy, on that adapter.".into(),
        );
        let searches = || self.cards.iter().flat_map(|card| card.grown().map(|cell| &cell.capacity));
        if searches().filter_map(at_full_speed).any(|found| found.matrix_units == Some(true)) {
            sheet.notes.push("Where matrix units ran in f16, the share is of their speed.".into());
        }
        sheet.notes.extend(matrix_units_note(searches()));
        sheet
    }
}

fn sampled_mark(capacity: &Capacity) -> &'static str {
    if at_full_speed(capacity).is_some_and(|found| found.evidence == Some(Evidence::Sampled)) {
        "~"
    } else {
        ""
    }
}

fn marked_ceiling(capacity: &Capacity) -> String {
    format!("{}{}", words::ceiling(capacity), sampled_mark(capacity))
}

/// Describes the card in full, with the limits that its searches ran under.
pub fn description(card: &Card) -> String {
    let (device, conditions) =
        (&card.row.device, || card.cells.values().map(|cell| &cell.search.first.conditions));
    let mut parts = vec![device.label(), format!("driver {}", device.driver)];
    // The heap size that a software adapter reports is made up, so it is not shown.
    let memory = card.memory_bytes().filter(|_| !card.is_software());
    let kind = if card.row.memory.heap_bytes.is_some() { "heap" } else { "working set" };
    parts.extend(memory.map(|bytes| format!("{kind} {}", format_bytes(bytes))));
    let caps: BTreeSet<_> = conditions().filter_map(|conditions| conditions.max_memory_bytes).collect();
    let caps: Vec<_> = caps.into_iter().map(format_bytes).collect();
    parts.extend((!caps.is_empty()).then(|| format!("capped at {}", caps.join(" or "))));
    parts.extend(
        card.row.conditions.process_limit_bytes.map(|bytes| format!("ulimit {}", format_bytes(bytes))),
    );
    parts.extend(conditions().any(|conditions| !conditions.tuned).then(|| "not tuned".into()));
    parts.join("; ")
}
