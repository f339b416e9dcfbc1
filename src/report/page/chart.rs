//! A chart: a drawing in a frame, with its titles above and its notes below.

use indexmap::IndexSet;
use maud::{Markup, PreEscaped, html};

use super::svg::{Drawing, LINE_HEIGHT, LINE_LETTERS, STYLE, WIDTH, text_lines, wrapped};
use crate::base::groups::grouped;
use crate::base::text::{joined, printable};
use crate::report::notes::{self, BY_TITLE};
use crate::report::words;
use crate::results::{Card, Caveat, Caveats, Cell};

const TITLE_LETTERS: usize = 44;
const MAX_STEM_CHARS: usize = 120;

/// What a chart's figures are, which decides the caveats that belong on it.
#[derive(Clone, Copy)]
pub enum Shows {
    Sizes,
    Speeds,
    Both,
    /// The cards' own limits, which were measured beside its sources.
    Limits,
}

impl Shows {
    fn needs(self, caveat: Caveat) -> bool {
        match self {
            Self::Sizes => !caveat.is_only_of_speed(),
            Self::Speeds => !caveat.is_only_of_size(),
            Self::Both => true,
            Self::Limits => matches!(caveat, Caveat::Shared | Caveat::NoInterval),
        }
    }
}

pub struct Chart<'a> {
    pub shows: Shows,
    pub title: String,
    pub subtitle: String,
    /// The words that its file is named by.
    pub file_name: String,
    pub drawing: Drawing,
    pub notes: Vec<String>,
    /// The results that it shows.
    pub sources: Vec<(&'a Card, &'a Cell)>,
}

impl Chart<'_> {
    /// On the page, which explains the caveats, it gives only their words.
    pub fn inline(&self) -> Markup {
        self.framed(html! {}, self.caveat_words())
    }

    /// By itself, it says what each caveat means and how it was measured.
    pub fn standalone(&self) -> String {
        let is_of_one = self.card_count() == 1;
        let cells =
            self.sources.iter().map(|&(card, cell)| (if is_of_one { "" } else { card.name.as_str() }, cell));
        let notes =
            notes::by_caveat(cells, BY_TITLE).into_iter().filter(|&(caveat, _)| self.shows.needs(caveat));
        let notes = notes.map(|(_, note)| note).chain([self.credit()]).collect();
        self.framed(html! { style { (PreEscaped(STYLE)) } }, notes).into_string() + "\n"
    }

    pub fn file_stem(&self) -> String {
        let name = self.file_name.to_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        Vec::from_iter(words).join("-").chars().take(MAX_STEM_CHARS).collect()
    }

    fn card_count(&self) -> usize {
        IndexSet::<_>::from_iter(self.sources.iter().map(|(card, _)| &card.name)).len()
    }

    /// A line for the caveats that all of the cards have, and one for each set of further ones.
    fn caveat_words(&self) -> Vec<String> {
        let of_card = |cells: Vec<&Cell>| {
            let all = cells.into_iter().flat_map(|cell| cell.caveats.iter().copied());
            Caveats::from_iter(all.filter(|&caveat| self.shows.needs(caveat)))
        };
        let cards = grouped(self.sources.iter().map(|&(card, cell)| (card.name.as_str(), cell)));
        let cards = Vec::from_iter(cards.into_iter().map(|(card, cells)| (of_card(cells), card)));
        let common = cards.iter().map(|(own, _)| own.clone()).reduce(|a, b| &a & &b).unwrap_or_default();
        let further = grouped(cards.iter().map(|(own, card)| (own - &common, *card)));
        let further =
            further.into_iter().map(|(own, cards)| (format!("Caveats of {}", cards.join(", ")), own));
        let word = |caveat: &Caveat| format!("{}{caveat}", words::mark(*caveat).unwrap_or_default());
        let line = |(whose, caveats): (String, Caveats)| {
            (!caveats.is_empty())
                .then(|| format!("{whose}: {}.", Vec::from_iter(caveats.iter().map(word)).join(", ")))
        };
        [("Caveats".into(), common.clone())].into_iter().chain(further).filter_map(line).collect()
    }

    fn credit(&self) -> String {
        let rows = || self.sources.iter().map(|(_, cell)| cell.source());
        let versions = IndexSet::<_>::from_iter(rows().map(|row| row.conditions.tool_version.clone()));
        format!(
            "Measured by vramceil {}{}, with portable WGSL kernels and not a vendor's library.",
            joined(&Vec::from_iter(versions)),
            words::when(rows())
        )
    }

    fn framed(&self, style: Markup, more_notes: Vec<String>) -> Markup {
        let (title, subtitle) = (wrapped(&self.title, TITLE_LETTERS), wrapped(&self.subtitle, LINE_LETTERS));
        let notes =
            Vec::from_iter(self.notes.iter().chain(&more_notes).flat_map(|note| wrapped(note, LINE_LETTERS)));
        let below = |lines: &[String]| LINE_HEIGHT * lines.len() as f64;
        let top = below(&title) + below(&subtitle) + 12.0;
        let bottom = top + self.drawing.height;
        let height = bottom + below(&notes) + 6.0;
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) }
                width=(1.25 * WIDTH) height=(1.25 * height) role="img"
                aria-label=(printable(&format!("{}: {}", self.title, self.subtitle))) {
                (style)
                rect.paper width="100%" height="100%" {}
                g.title { (text_lines(&title, 4.0, 15.0)) }
                g.faint { (text_lines(&subtitle, 4.0, 15.0 + below(&title))) }
                g transform={ "translate(0 " (top) ")" } { (self.drawing.markup) }
                g.faint { (text_lines(&notes, 4.0, bottom + 14.0)) }
            }
        }
    }
}
