//! The test system of a card: the machine, the driver, and the limits of the run.

use indexmap::IndexSet;
use maud::{Markup, html};

use crate::base::units::format_bytes;
use crate::report::words;
use crate::results::{Card, Row};

pub fn facts(card: &Card) -> Markup {
    let row = &card.row;
    let (limits, conditions) = (&row.limits, &row.conditions);
    let bytes = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > 0).map(format_bytes);
    // Cards of one kind are pooled, so they may have been in several machines.
    let in_any = |fact: fn(&Row) -> Option<String>| {
        let all = IndexSet::<_>::from_iter(card.cells.values().filter_map(|cell| fact(cell.source())));
        Some(Vec::from_iter(all).join("; "))
    };
    let links = card.cells.values().filter_map(|cell| cell.speed.as_ref().ok()?.sensed.link());
    let facts = [
        ("Adapter", Some(words::device(&row.device))),
        ("Driver", Some(row.device.driver.clone())),
        ("Link", links.max().map(|(generation, lanes)| format!("PCIe {generation}.0 x{lanes}"))),
        (
            "Processor",
            in_any(|row| {
                Some(format!(
                    "{}, {}",
                    row.system.cpu.as_ref()?,
                    words::counted(row.system.cpu_threads?.into(), "thread")
                ))
            }),
        ),
        ("Host memory", in_any(|row| row.system.host_memory_bytes.map(format_bytes))),
        ("Operating system", in_any(|row| Some(row.conditions.os.clone()))),
        ("Heap, as the driver says", bytes(row.memory.heap_bytes)),
        ("Budget, as the driver says", bytes(row.memory.budget_bytes)),
        ("Largest buffer", bytes(Some(limits.max_buffer_bytes))),
        ("Largest binding", bytes(Some(limits.max_binding_bytes))),
        ("Subgroup", Some(words::subgroup(limits))),
        ("f16", Some(if limits.f16 { "yes" } else { "no" }.into())),
        ("Cap on memory", bytes(conditions.max_memory_bytes)),
        ("Process limit", bytes(conditions.process_limit_bytes)),
        (
            "Measured with",
            in_any(|row| {
                Some(format!(
                    "vramceil {}, wgpu {}",
                    row.conditions.tool_version, row.conditions.wgpu_version
                ))
            }),
        ),
        ("Run", Some(row.stamp.run_id.clone())),
    ];
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value.filter(|value| !value.is_empty()) { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}
