//! Pooled results as one HTML page that needs no network, and its charts as SVG files.

mod all_cards;
mod bars;
mod by_length;
mod chart;
mod headline;
mod leading;
mod limits;
mod lines;
mod one_card;
mod roles;
mod scale;
mod summary;
mod sustained;
mod svg;
mod system;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::all_cards::AllCards;
use self::chart::Chart;
use super::lineup::Lineup;
use super::matrix;
use super::notes::BY_TITLE;
use crate::base::text::NONCHARACTERS;
use crate::results::Card;

const PAGE_STYLE: &str = include_str!("page.css");
/// The content security policy, which keeps the page from running or fetching anything, whatever text a
/// result file holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Every release writes this sentence in its pages, and `writer_of` recognises a page by it.
const SIGNATURE: &str = "Measured by vramceil.";
/// Marks a page that `run` wrote, which holds nothing that the next run's page should not replace.
const OF_A_RUN: &str = r#"<meta name="generator" content="vramceil run">"#;

/// The command that writes a page.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Run,
    Report,
}

/// If a file that begins with `start` is a page or a chart that vramceil wrote, returns the command that did. An earlier
/// release's page does not say, and counts as that of `report`.
pub fn writer_of(start: &str) -> Option<Writer> {
    let is_page = start.contains(POLICY) && start.contains(&format!("<p>{SIGNATURE}"));
    let is_chart = start.starts_with("<svg class=\"chart\"") && start.contains("<rect class=\"paper\"");
    (is_page || is_chart).then(|| if start.contains(OF_A_RUN) { Writer::Run } else { Writer::Report })
}

pub fn page(cards: &[Card], title: Option<&str>, writer: Writer) -> String {
    let lineup = Lineup::new(cards, BY_TITLE);
    let title = title.map(String::from).unwrap_or_else(|| match cards {
        [card] => format!("{}: memory and speed for transformers", card.name),
        _ => "GPU memory and speed for transformers".into(),
    });
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                @if writer == Writer::Run { (PreEscaped(OF_A_RUN)) }
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(PAGE_STYLE)) (PreEscaped(svg::STYLE)) }
            }
            body {
                h1 { (title) }
                p { (SIGNATURE) " " (summary::what_ran(&lineup)) }
                p { (summary::how_to_read(&lineup)) }
                (headline::headline(&lineup))
                @if let [card] = cards { (tables(card, |heading| html! { h2 { (heading) } })) }
                div.sections {
                    @for (heading, charts) in sections(&lineup) {
                        section style={ "--charts: " (charts.len()) } { h2 { (heading) } (gallery(&charts)) }
                    }
                }
                @if let [card] = cards {
                    section.whole { h2 { "The test system" } (system::facts(card)) }
                } @else {
                    h2 { "Every test" }
                    (matrix::html(cards))
                    h2 { "The test systems" }
                    @for card in cards { section.whole { h3 { (name(card)) } (system::facts(card)) } }
                    section.unprinted {
                        h2 { "Each card in detail" }
                        @for (at, card) in cards.iter().enumerate() {
                            details id={ "adapter-" (at + 1) } {
                                summary { (name(card)) }
                                (tables(card, |heading| html! { h3 { (heading) } }))
                                (gallery(&details(card)))
                            }
                        }
                    }
                }
            }
        }
    };
    markup.into_string().replace(NONCHARACTERS, " ")
}

/// The charts of the page in groups, each with its heading.
fn sections<'a>(lineup: &'a Lineup) -> Vec<(&'static str, Vec<Chart<'a>>)> {
    let cards = lineup.cards;
    let (first, last) = match cards {
        [card] => (vec![("Speed against its limits", one_card::shares(card))], one_card::growth(card)),
        _ => {
            let all = AllCards::new(lineup);
            (
                vec![
                    ("Capacity", all.capacities()),
                    ("Speed", all.speeds()),
                    ("Efficiency", all.efficiencies()),
                ],
                all.throughputs(),
            )
        }
    };
    let by_length = by_length::decoding(cards).into_iter().chain(by_length::attention(cards)).collect();
    let rest = [
        ("Sustained speed", sustained::charts(cards)),
        ("Longer sequences", by_length),
        ("Throughput against memory", last),
    ];
    first.into_iter().chain(rest).filter(|(_, charts)| !charts.is_empty()).collect()
}

/// The charts that each of several cards has to itself.
fn details(card: &Card) -> Vec<Chart<'_>> {
    one_card::shares(card).into_iter().chain(one_card::growth(card)).collect()
}

fn tables(card: &Card, heading: fn(&str) -> Markup) -> Markup {
    html! {
        @for (name, of_models) in [("Models", true), ("Blocks and memory", false)] {
            @if let Some(table) = one_card::table(card, of_models) { (heading(name)) (table) }
        }
    }
}

fn gallery(charts: &[Chart]) -> Markup {
    html! { div.charts { @for chart in charts { (chart.inline()) } } }
}

fn name(card: &Card) -> Markup {
    html! { (card.name) @if card.is_software() { " " span.tag { "software, not a GPU" } } }
}

/// A file's name and its contents, for each chart of the page.
pub fn chart_files(cards: &[Card]) -> Vec<(String, String)> {
    let (lineup, mut files) = (Lineup::new(cards, BY_TITLE), Vec::<(String, String)>::new());
    let of_each = cards.iter().filter(|_| cards.len() > 1).flat_map(details);
    for chart in sections(&lineup).into_iter().flat_map(|(_, charts)| charts).chain(of_each) {
        let stem = chart.file_stem();
        let free = (1..)
            .map(|number| if number == 1 { format!("{stem}.svg") } else { format!("{stem}-{number}.svg") });
        let name = free.into_iter().find(|name| files.iter().all(|(taken, _)| taken != name));
        files.push((name.expect("the numbers do not end"), chart.standalone()));
    }
    files
}
