//! The flags by which a user names cards and pages.

use std::path::PathBuf;

use clap::Args;

use crate::Error;
use crate::base::text::tidied;
use crate::report::figure::Rivals;
use crate::report::words::counted;
use crate::results::{Card, EMPTY_CELLS};

const MAX_LABEL_CHARS: usize = 60;
const MAX_TITLE_CHARS: usize = 200;

#[derive(Args)]
pub struct Labels {
    /// What to call the card of a FILE; give it once for each FILE, in their order [default: the label of the
    /// run, or else the adapter's name]
    #[arg(long, value_name = "TEXT", value_parser = parse_label)]
    label: Vec<String>,
    /// The heading of the whole comparison
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| parse_line(text, MAX_TITLE_CHARS))]
    pub title: Option<String>,
    /// The card that ratios are taken to: its label, or a part of that [default: the best in each test]
    #[arg(long, value_name = "LABEL", value_parser = |text: &str| parse_line(text, MAX_TITLE_CHARS))]
    baseline: Option<String>,
}

impl Labels {
    /// Marks the card that `--baseline` names.
    pub fn choose_baseline(&self, cards: &mut [Card]) -> Result<(), Error> {
        let Some(wanted) = &self.baseline else { return Ok(()) };
        let namings: [fn(&str, &str) -> bool; 3] = [
            |name, wanted| name == wanted,
            |name, wanted| name.to_lowercase() == wanted.to_lowercase(),
            |name, wanted| name.to_lowercase().contains(&wanted.to_lowercase()),
        ];
        let called = |naming: fn(&str, &str) -> bool| {
            Vec::from_iter((0..cards.len()).filter(|&at| naming(&cards[at].name, wanted)))
        };
        let rivals = Rivals::among(cards).count;
        let cause = match namings.into_iter().map(called).find(|found| !found.is_empty()).as_deref() {
            None => "names none of the cards",
            Some(&[at]) if at < rivals => {
                cards[at].is_baseline = true;
                return Ok(());
            }
            Some(&[first, ..]) if first >= rivals => {
                "names only software, which is never ranked against a GPU and can be a baseline only without the GPUs' files"
            }
            Some(_) => "could be more than one card",
        };
        Err(Error::input(
            format_args!("--baseline {wanted:?} {cause}"),
            format_args!(
                "give one of {}",
                Vec::from_iter(cards[..rivals].iter().map(|card| format!("{:?}", card.name))).join(", ")
            ),
        ))
    }

    /// Returns a label for each of `paths`, or none at all.
    pub fn labels(&self, paths: &[PathBuf]) -> Result<&[String], Error> {
        if self.label.is_empty() || self.label.len() == paths.len() {
            return Ok(&self.label);
        }
        Err(Error::input(
            format_args!(
                "{} cannot name {}",
                counted(self.label.len() as u64, "label"),
                counted(paths.len() as u64, "file")
            ),
            "give --label once for each file, in their order, and put quotes around a label with spaces",
        ))
    }
}

pub fn parse_label(text: &str) -> Result<String, String> {
    let label = parse_line(text, MAX_LABEL_CHARS)?;
    if EMPTY_CELLS.contains(&label.as_str()) {
        return Err("in a CSV file that stands for an empty cell; choose another label".into());
    }
    Ok(label)
}

fn parse_line(text: &str, most_chars: usize) -> Result<String, String> {
    let line = tidied(text);
    let fits = (1..=most_chars).contains(&line.chars().count());
    fits.then_some(line).ok_or_else(|| format!("give from 1 to {most_chars} characters"))
}
