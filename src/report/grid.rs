//! An HTML table with a row for each test. On a narrow screen the style sheet stacks a row's cells, and names each one
//! from `data-column`.

use maud::{Markup, html};

use super::figure::Figure;
use super::lineup::TestRow;

/// With more columns than this, a table gets smaller type.
const FEW_COLUMNS: usize = 4;

pub struct Row<'a> {
    pub test: &'a TestRow<'a>,
    pub caption: String,
    pub figures: Vec<Figure>,
}

pub fn table<'a>(columns: &[String], rows: impl Iterator<Item = Row<'a>>, notes: &[String]) -> Markup {
    html! {
        table.many[columns.len() > FEW_COLUMNS] {
            thead { tr { th { "test" } @for name in columns { th.figure { (name) } } } }
            tbody {
                @for Row { test, caption, figures } in rows {
                    tr data-test=[test.cells.iter().flatten().next().map(|cell| &cell.test)] {
                        th scope="row" { (test.name) " " small { (caption) } }
                        @for (column, figure) in columns.iter().zip(figures) {
                            td.figure.best[figure.is_best()].blank[figure.text.is_empty()] data-column=(column) {
                                span { (figure.text) } " " small { (figure.aside()) }
                            }
                        }
                    }
                }
            }
        }
        ul.notes { @for note in notes { li { (note) } } }
    }
}
