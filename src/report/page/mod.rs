//! Pooled results as one HTML page that needs no network, and its charts as SVG files.

mod bars;
mod charts;
mod lines;
mod scale;
mod svg;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::svg::Chart;
use super::labels::card_names;
use super::{matrix, words};
use crate::results::Card;
use crate::units::format_bytes;

const PAGE_STYLE: &str = include_str!("page.css");
/// The content security policy, which keeps the page from running or fetching anything, whatever text a
/// result file holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Every release writes this sentence in its pages, and `is_ours` recognises a page by it.
const SIGNATURE: &str = "Measured by vramceil.";

/// Whether a file that begins with `start` is a page or a chart that vramceil wrote.
pub fn is_ours(start: &str) -> bool {
    let is_page = start.contains(POLICY) && start.contains(&format!("<p>{SIGNATURE}"));
    is_page || (start.starts_with("<svg class=\"chart\"") && start.contains("<rect class=\"paper\""))
}

pub fn page(cards: &[Card]) -> String {
    let cards_and_names = named(cards);
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { "GPU memory capacity for transformers" }
                style { (PreEscaped(PAGE_STYLE)) (PreEscaped(svg::STYLE)) }
            }
            body {
                h1 { "GPU memory capacity for transformers" }
                p { (SIGNATURE) " A size counts only if every byte of it was checked and its results matched f64." }
                nav { @for (at, (_, name)) in cards_and_names.iter().enumerate() { a href={ "#adapter-" (at + 1) } { (name) } } }
                h2 { "Capacity" }
                @for sheet in matrix(cards, false) { (sheet.html()) }
                @for (at, (card, name)) in cards_and_names.iter().enumerate() {
                    section id={ "adapter-" (at + 1) } {
                        h2 { (name) @if card.is_software() { " " span.tag { "software, not a GPU" } } }
                        (facts(card))
                        div.charts { @for chart in charts::of(card, name) { (chart.inline()) } }
                    }
                }
            }
        }
    };
    markup.into_string()
}

/// A file's name and its contents, for each chart of the page.
pub fn chart_files(cards: &[Card]) -> Vec<(String, String)> {
    let mut files: Vec<(String, String)> = Vec::new();
    for chart in named(cards).iter().flat_map(|(card, name)| charts::of(card, name)) {
        let stem = chart.file_stem();
        let free = (1..)
            .map(|number| if number == 1 { format!("{stem}.svg") } else { format!("{stem}-{number}.svg") });
        let name = free.into_iter().find(|name| files.iter().all(|(taken, _)| taken != name));
        files.push((name.expect("the numbers do not end"), Chart::standalone(&chart)));
    }
    files
}

fn named(cards: &[Card]) -> Vec<(&Card, String)> {
    let cards: Vec<_> = cards.iter().collect();
    cards.iter().copied().zip(card_names(&cards)).collect()
}

fn facts(card: &Card) -> Markup {
    let row = &card.row;
    let (limits, conditions) = (&row.limits, &row.conditions);
    let bytes = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > 0).map(format_bytes);
    let facts = [
        ("Adapter", Some(words::device(&row.device))),
        ("Vendor", Some(row.device.vendor.clone())),
        ("Driver", Some(row.device.driver.clone())),
        ("System", Some(conditions.os.clone())),
        ("Heap, as the driver says", bytes(row.memory.heap_bytes)),
        ("Budget, as the driver says", bytes(row.memory.budget_bytes)),
        ("Largest buffer", bytes(Some(limits.max_buffer_bytes))),
        ("Largest binding", bytes(Some(limits.max_binding_bytes))),
        ("Subgroup", Some(words::subgroup(limits))),
        ("f16", Some(if limits.f16 { "yes" } else { "no" }.into())),
        ("FMA shader", Some(words::rate(row.roofline.fma_gflops, None))),
        ("Copy", Some(words::rate(None, row.roofline.copy_gbps))),
        ("Cap on memory", bytes(conditions.max_memory_bytes)),
        ("Process limit", bytes(conditions.process_limit_bytes)),
        (
            "Measured with",
            Some(format!("vramceil {}, wgpu {}", conditions.tool_version, conditions.wgpu_version)),
        ),
        ("Run", Some(row.stamp.run_id.clone())),
    ];
    html! {
        dl {
            @for (name, value) in facts {
                @if let Some(value) = value.filter(|value| !value.is_empty()) { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}
