//! One card's size or speed, and how it stands to those of the other cards.

use super::words;
use crate::base::stats::Estimate;
use crate::results::{Card, Ceiling, Cell, RatioBound, Speed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rank {
    Best,
    /// The largest size that was found, while a card with a lower bound may hold more.
    BestMeasured,
    Equal,
    Baseline,
    /// The ratio to the baseline or, if there is none, to the leading card.
    Ratio(f64, RatioBound),
}

/// The cards that are ranked, which are the first `count`, and the place of the baseline among them.
#[derive(Clone, Copy)]
pub struct Rivals {
    pub count: usize,
    baseline: Option<usize>,
}

impl Rivals {
    /// A software adapter is never ranked against a GPU.
    pub fn among(cards: &[Card]) -> Self {
        let count = cards.iter().take_while(|card| card.is_software() == cards[0].is_software()).count();
        Self { count, baseline: cards[..count].iter().position(|card| card.is_baseline) }
    }

    /// Ranks each card's own one of `figures`, by its `ratio` to the baseline's, or else `among` those of all rivals.
    fn rank<T: Copy>(
        self,
        figures: &[Option<T>],
        ratio: impl Fn(T, T) -> Option<(f64, RatioBound)>,
        among: impl Fn(T, &[T]) -> Option<Rank>,
    ) -> Vec<Option<Rank>> {
        let rivals = Vec::from_iter(figures[..self.count].iter().flatten().copied());
        let rank = |(at, own): (usize, &Option<T>)| {
            let own = own.filter(|_| at < self.count)?;
            match self.baseline {
                None => among(own, &rivals),
                Some(base) if base == at => (rivals.len() > 1).then_some(Rank::Baseline),
                Some(base) => ratio(own, figures[base]?).map(|(ratio, bound)| Rank::Ratio(ratio, bound)),
            }
        };
        figures.iter().enumerate().map(rank).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Figure {
    /// `None` if the card has nothing to compare.
    pub value: Option<f64>,
    /// The value with its unit, or else the reason that there is none.
    pub text: String,
    pub interval: Option<(f64, f64)>,
    pub rank: Option<Rank>,
    /// What else belongs beside it, such as what a size of 0 would have needed.
    pub remark: Option<String>,
    /// Whether the true value may be higher.
    pub is_lower_bound: bool,
}

impl Figure {
    fn not_measured() -> Self {
        Self { text: "not measured".into(), ..Self::default() }
    }

    /// The largest size of each of `cells`.
    pub fn sizes(cells: &[Option<&Cell>], rivals: Rivals) -> Vec<Self> {
        let ceilings = Vec::from_iter(cells.iter().map(|&cell| cell?.ceiling));
        let to_base = |own: Ceiling, base| own.ratio_to(base).filter(|_| is_ranked(own) && is_ranked(base));
        let ranks = rivals.rank(&ceilings, to_base, size_rank);
        let figure = |(at, cell): (usize, &Option<&Cell>)| {
            let Some((cell, ceiling)) = cell.and_then(|cell| Some((cell, cell.ceiling?))) else {
                return Self::not_measured();
            };
            let is_whole = matches!(ceiling, Ceiling::ModelLimit(_));
            Self {
                value: comparable(ceiling).map(|size| size as f64),
                text: words::ceiling(cell.shape().axis, ceiling),
                rank: ranks[at],
                remark: is_whole.then(|| "the model's limit".into()).or(words::needs(ceiling.needs())),
                is_lower_bound: matches!(ceiling, Ceiling::AtLeast(_)),
                interval: None,
            }
        };
        cells.iter().enumerate().map(figure).collect()
    }

    /// The speed of each of `cells`. One that was measured at another size than `at` says so.
    pub fn speeds(cells: &[Option<&Cell>], rivals: Rivals, at: Option<u64>) -> Vec<Self> {
        let speeds = Vec::from_iter(cells.iter().map(|&cell| cell?.speed.as_ref().ok()));
        let ranks =
            rivals.rank(&speeds, |own, base| Some((own.ratio_to(base)?, RatioBound::Exact)), speed_rank);
        let figure = |(place, cell): (usize, &Option<&Cell>)| {
            let Some(cell) = cell else { return Self::not_measured() };
            let elsewhere = cell.reference_size().filter(|&size| Some(size) != at);
            let elsewhere =
                elsewhere.map(|size| format!("at {}", words::size_with_unit(cell.shape().axis, size)));
            let text = words::speed_or_reason(&cell.speed);
            match &cell.speed {
                Err(reason) => {
                    Self { text, remark: elsewhere.or(words::needs(reason.needs())), ..Self::default() }
                }
                Ok(speed) => Self {
                    value: Some(speed.rate.median),
                    text,
                    interval: speed.rate.interval,
                    rank: ranks[place].filter(|_| speed.at == at),
                    remark: elsewhere.or(words::first_token(cell)),
                    is_lower_bound: false,
                },
            }
        };
        cells.iter().enumerate().map(figure).collect()
    }

    /// One of each card's own limits, or its work for each joule. `text` gives a median with its unit.
    pub fn rates(rates: &[Option<Estimate>], rivals: Rivals, text: impl Fn(f64) -> String) -> Vec<Self> {
        let ratio = |own: Estimate, other: Estimate| own.median / other.median;
        let among = |own, rivals: &[_]| {
            rate_rank(own, rivals, |own, other| Some(ratio(own, other)), Estimate::is_above)
        };
        let ranks = rivals.rank(rates, |own, base| Some((ratio(own, base), RatioBound::Exact)), among);
        let figure = |(rate, rank): (&Option<Estimate>, _)| match *rate {
            Some(Estimate { median, interval }) => {
                Self { value: Some(median), text: text(median), interval, rank, ..Self::default() }
            }
            None => Self::not_measured(),
        };
        rates.iter().zip(ranks).map(figure).collect()
    }

    pub fn is_best(&self) -> bool {
        self.rank == Some(Rank::Best)
    }

    pub fn rank_text(&self) -> Option<String> {
        match self.rank? {
            Rank::Best => Some("best".into()),
            Rank::BestMeasured => Some("best measured".into()),
            Rank::Equal => Some("equal".into()),
            Rank::Baseline => Some("baseline".into()),
            Rank::Ratio(ratio, bound) => words::ratio(ratio, bound).map(|ratio| ratio + "×"),
        }
    }

    /// All that is said beside the value.
    pub fn aside(&self) -> String {
        [self.interval.map(words::range), self.rank_text(), self.remark.clone()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// The figure and its aside, on one line.
    pub fn line(&self) -> String {
        Some(self.aside())
            .filter(|aside| !aside.is_empty())
            .map_or(self.text.clone(), |aside| format!("{} ({aside})", self.text))
    }
}

/// The size, if it says anything about the card's memory.
fn comparable(ceiling: Ceiling) -> Option<u64> {
    ceiling.size().filter(|_| !matches!(ceiling, Ceiling::Untried { .. } | Ceiling::Unsupported))
}

fn is_ranked(ceiling: Ceiling) -> bool {
    matches!(ceiling, Ceiling::Exact(_) | Ceiling::AtLeast(_))
}

/// `rivals` includes `own`. A ratio that involves a lower bound is a bound too.
fn size_rank(own: Ceiling, rivals: &[Ceiling]) -> Option<Rank> {
    let rivals: Vec<_> = rivals.iter().copied().filter(|&rival| comparable(rival).is_some()).collect();
    let best = rivals.iter().copied().max_by_key(|rival| (rival.size(), rival.is_open()))?;
    if rivals.len() < 2 || !is_ranked(own) {
        return None;
    }
    let open_count = rivals.iter().filter(|rival| rival.is_open()).count();
    Some(match own.ratio_to(best)? {
        (_, RatioBound::Unknown) => (open_count == 1).then_some(Rank::Best)?,
        (_, RatioBound::Exact) if own.size() == best.size() => match () {
            () if open_count > 0 => Rank::BestMeasured,
            () if rivals.iter().all(|rival| rival.size() == own.size()) => Rank::Equal,
            () => Rank::Best,
        },
        (ratio, bound) => Rank::Ratio(ratio, bound),
    })
}

fn speed_rank(own: &Speed, rivals: &[&Speed]) -> Option<Rank> {
    rate_rank(own, rivals, Speed::ratio_to, Speed::is_ahead_of)
}

/// `rivals` includes `own`. The fastest is the best only if the rounds put it ahead of every other.
fn rate_rank<T: Copy>(
    own: T,
    rivals: &[T],
    ratio: impl Fn(T, T) -> Option<f64>,
    is_ahead: fn(T, T) -> bool,
) -> Option<Rank> {
    let ratios: Vec<_> = rivals.iter().filter_map(|&rival| ratio(own, rival)).collect();
    let to_fastest = ratios.iter().copied().reduce(f64::min).filter(|_| ratios.len() > 1)?;
    let beaten = rivals.iter().filter(|&&rival| is_ahead(own, rival)).count();
    Some(if beaten + 1 == rivals.len() { Rank::Best } else { Rank::Ratio(to_fastest, RatioBound::Exact) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Ceiling::{AtLeast, Exact};

    fn remarks(ceilings: &[Ceiling]) -> Vec<String> {
        ceilings
            .iter()
            .map(|&own| Figure { rank: size_rank(own, ceilings), ..Figure::default() }.aside())
            .collect()
    }

    #[test]
    fn each_card_gets_its_ratio_to_the_best() {
        assert_eq!(remarks(&[Exact(200), Exact(300), Exact(1)]), ["0.67×", "best", "0.0033×"]);
        assert_eq!(remarks(&[Exact(5), Exact(5)]), ["equal", "equal"]);
        assert_eq!(remarks(&[Exact(5)]), [""]);
    }

    #[test]
    fn a_lower_bound_never_gives_a_ratio_or_a_winner_that_could_be_false() {
        assert_eq!(remarks(&[AtLeast(200), Exact(300)]), ["≥ 0.66×", "best measured"]);
        assert_eq!(remarks(&[Exact(100), AtLeast(300)]), ["≤ 0.34×", "best"]);
        assert_eq!(remarks(&[Exact(100), AtLeast(300), AtLeast(200)]), ["≤ 0.34×", "", ""]);
    }
}
