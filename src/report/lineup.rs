//! Cards side by side: their sizes and speeds for each test, and the notes that go with them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::about::about;
use super::figure::{Figure, Rivals};
use super::notes::{self, Naming};
use super::words;
use crate::base::units::format_bytes;
use crate::results::{Card, Caveat, Cell, Shape, safe_on_all};

const INTERVALS: &str = "Each speed is the median of its rounds, beside their 90% confidence interval.";
const NO_WINNER: &str = "A card is the best only if its interval lies above all others. Where none is, ratios are to the highest speed.";

pub struct Lineup<'a> {
    pub cards: &'a [Card],
    pub naming: Naming,
    pub rows: Vec<TestRow<'a>>,
}

pub struct TestRow<'a> {
    pub shape: &'a Shape,
    pub name: &'a str,
    pub about: String,
    /// The result of each card that has one.
    pub cells: Vec<Option<&'a Cell>>,
    /// The largest size of each card, or none at all for a bench.
    pub sizes: Vec<Figure>,
    pub speeds: Vec<Figure>,
    /// The size at which most cards were timed.
    pub reference_size: Option<u64>,
    /// The same, as in "at 32 sequences".
    pub timed_at: Option<String>,
}

impl<'a> TestRow<'a> {
    fn new(cards: &'a [Card], shape: &'a Shape, name: &'a str) -> Self {
        let cells: Vec<_> = cards.iter().map(|card| card.cells.get(shape)).collect();
        let rivals = Rivals::among(cards);
        let mut timed = IndexMap::<_, [usize; 3]>::new();
        for (at, cell) in cells.iter().enumerate().filter_map(|(at, &cell)| Some((at, cell?))) {
            let counts = cell.reference_size().map(|size| timed.entry(size).or_default());
            let votes = [at < rivals.count && cell.speed.is_ok(), cell.speed.is_ok(), true];
            counts.into_iter().flatten().zip(votes).for_each(|(count, vote)| *count += usize::from(vote));
        }
        let at =
            timed.into_iter().max_by_key(|&(size, counts)| (counts, Reverse(size))).map(|(size, _)| size);
        Self {
            shape,
            name,
            about: about(shape),
            sizes: if shape.axis.is_some() { Figure::sizes(&cells, rivals) } else { Vec::new() },
            speeds: Figure::speeds(&cells, rivals, at),
            reference_size: at,
            timed_at: at.map(|size| format!("at {}", words::size_with_unit(shape.axis, size))),
            cells,
        }
    }

    /// The number of cards that ran the test at any size.
    pub fn card_count(&self) -> usize {
        self.cells.iter().flatten().filter(|cell| cell.has_run()).count()
    }

    pub fn has_speed(&self) -> bool {
        self.speeds.iter().any(|speed| speed.value.is_some())
    }
}

impl<'a> Lineup<'a> {
    pub fn new(cards: &'a [Card], naming: Naming) -> Self {
        let cells = cards.iter().flat_map(|card| &card.cells);
        let mut tests: IndexMap<_, _> = cells.map(|(shape, cell)| (shape, naming(cell))).collect();
        tests.sort_by_cached_key(|shape, _| shape.order());
        Self {
            rows: tests.into_iter().map(|(shape, name)| TestRow::new(cards, shape, name)).collect(),
            cards,
            naming,
        }
    }

    /// Returns one lineup of the GPUs and one of the software adapters, if there are any of each.
    pub fn by_kind(cards: &'a [Card], naming: Naming) -> Vec<Self> {
        cards
            .chunk_by(|a, b| a.is_software() == b.is_software())
            .map(|cards| Self::new(cards, naming))
            .collect()
    }

    /// The rows that have a ceiling, which come first.
    pub fn searches(&self) -> &[TestRow<'a>] {
        &self.rows[..self.rows.partition_point(|row| row.shape.axis.is_some())]
    }

    pub fn kind(&self) -> &'static str {
        match (self.cards[0].is_software(), self.cards.len()) {
            (true, 1) => "a software adapter, which is not a GPU",
            (true, _) => "software adapters, which are not GPUs",
            (false, 1) => "the GPU",
            (false, _) => "each GPU",
        }
    }

    /// Returns, for each search, the size that is safe on every card.
    pub fn safe_sizes(&self) -> Vec<String> {
        let safe: IndexMap<_, _> =
            safe_on_all(self.cards).into_iter().map(|(_, cell)| (cell.shape(), cell.ceiling)).collect();
        let size = |row: &TestRow| Some(words::held(row.shape.axis, (*safe.get(row.shape)?)?));
        self.searches().iter().map(|row| size(row).unwrap_or("unknown".into())).collect()
    }

    /// The results in `rows`, each with the name of its card.
    pub fn cells<'r>(&self, rows: impl IntoIterator<Item = &'r TestRow<'a>>) -> Vec<(&'a str, &'a Cell)>
    where
        'a: 'r,
    {
        let of_row = |row: &'r TestRow<'a>| self.cards.iter().zip(&row.cells);
        rows.into_iter()
            .flat_map(of_row)
            .filter_map(|(card, &cell)| Some((card.name.as_str(), cell?)))
            .collect()
    }

    pub fn caveat_notes<'r>(&self, rows: impl IntoIterator<Item = &'r TestRow<'a>>) -> Vec<String>
    where
        'a: 'r,
    {
        let cells = self.cells(rows).into_iter();
        notes::of_caveats(
            cells.map(|(card, cell)| (if self.cards.len() > 1 { card } else { "" }, cell)),
            self.naming,
        )
    }

    /// Explains the marks that the sizes have, and says what else is known of any of them.
    pub fn size_notes(&self) -> Vec<String> {
        let (cells, mut places) = (self.cells(self.searches()), IndexMap::<String, IndexSet<String>>::new());
        for &(card, cell) in &cells {
            for note in other_findings(cell) {
                places.entry(note).or_default().insert(format!("{card} in {}", (self.naming)(cell)));
            }
        }
        let note = |(note, places): (_, IndexSet<_>)| {
            format!("On {}, {note}.", Vec::from_iter(places).join(" and "))
        };
        notes::of_ceilings(cells.iter().map(|&(_, cell)| cell))
            .into_iter()
            .chain(places.into_iter().map(note))
            .collect()
    }

    /// Says how to read the speeds, and gives the caveats of all results.
    pub fn speed_notes(&self) -> Vec<String> {
        let has_interval = self.rows.iter().flat_map(|row| &row.speeds).any(|speed| speed.interval.is_some());
        let lacks_winner = |row: &TestRow| {
            row.speeds.iter().any(|speed| speed.rank.is_some())
                && row.speeds.iter().all(|speed| !speed.is_best())
        };
        let cells = self.cells(&self.rows);
        let mut hashes = IndexMap::<_, IndexSet<_>>::new();
        for &(card, cell) in &cells {
            hashes.entry(&cell.source().conditions.shader_hash).or_default().insert(card);
        }
        let kernels = hashes
            .iter()
            .map(|(hash, cards)| format!("{hash} on {}", Vec::from_iter(cards.iter().copied()).join(", ")));
        let general = [
            has_interval.then(|| INTERVALS.into()),
            match self.cards.iter().find(|card| card.is_baseline && Rivals::among(self.cards).count > 1) {
                Some(card) => Some(format!("Ratios are to {}.", card.name)),
                None => self.rows.iter().any(lacks_winner).then(|| NO_WINNER.into()),
            },
            (hashes.len() > 1).then(|| {
                format!("The kernels differ (shader_hash): {}.", kernels.collect::<Vec<_>>().join("; "))
            }),
        ];
        general.into_iter().flatten().chain(self.caveat_notes(&self.rows)).collect()
    }
}

fn other_findings(cell: &Cell) -> impl Iterator<Item = String> {
    let (Cell { capacity, most, reset_at, .. }, size) =
        (cell, |size| words::size_with_unit(cell.shape().axis, size));
    let findings = [
        capacity
            .full_speed_ceiling
            .filter(|held| most > held)
            .map(|_| format!("another run held {}", size(*most))),
        (reset_at.filter(|_| !capacity.ends_in_reset()))
            .map(|at| format!("another run hung or was reset at {}", size(at))),
        words::bracket(cell),
    ];
    findings.into_iter().flatten()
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
    parts.extend(
        card.cells.values().any(|cell| cell.caveats.contains(&Caveat::Untuned)).then(|| "not tuned".into()),
    );
    parts.join("; ")
}
