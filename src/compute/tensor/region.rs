//! Boxes in the loops of an op.

use std::ops::{Index, IndexMut};

/// A half-open range of indices. Unlike `Range` it is `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn new(start: u64, end: u64) -> Self {
        Self { start, end }
    }

    pub fn single(index: u64) -> Self {
        Self::new(index, index + 1)
    }

    pub fn len(self) -> u64 {
        self.end - self.start
    }

    pub fn contains(self, index: u64) -> bool {
        (self.start..self.end).contains(&index)
    }

    /// The part before `end`, which may be empty.
    pub fn up_to(self, end: u64) -> Self {
        Self::new(self.start, end.clamp(self.start, self.end))
    }

    /// The part that lies in `other` too, which may be empty.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.start.clamp(other.start, other.end), self.end.clamp(other.start, other.end))
    }

    /// The indices that this span stands for in a ring of `length`, as one span for each lap.
    pub fn unwrapped(self, length: u64) -> impl Iterator<Item = Span> {
        self.split_every(length).map(move |lap| Span::new(lap.start % length, lap.start % length + lap.len()))
    }

    /// The consecutive parts that `self` has in blocks of `period`, counted from zero.
    pub fn split_every(self, period: u64) -> impl Iterator<Item = Span> {
        (self.start / period..self.end.div_ceil(period))
            .map(move |i| Span::new((i * period).max(self.start), ((i + 1) * period).min(self.end)))
    }
}

/// Every op loops over these six axes, though some may have a length of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    Batch,
    KvHead,
    /// The query heads that share a KV head.
    Group,
    Row,
    Col,
    /// The reduction.
    Depth,
}

impl Loop {
    /// The axes along which an op merely repeats.
    pub const OUTER: [Loop; 3] = [Loop::Batch, Loop::KvHead, Loop::Group];
    pub const ALL: [Loop; 6] = [Loop::Batch, Loop::KvHead, Loop::Group, Loop::Row, Loop::Col, Loop::Depth];
}

/// A span of each loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region(pub [Span; 6]);

impl Region {
    pub fn of_lengths(lengths: [u64; 6]) -> Self {
        Self(lengths.map(|length| Span::new(0, length)))
    }

    pub fn with(mut self, axis: Loop, span: Span) -> Self {
        self[axis] = span;
        self
    }

    /// The lengths of the rows, the columns and the depth.
    pub fn inner_lengths(&self) -> [u64; 3] {
        [Loop::Row, Loop::Col, Loop::Depth].map(|axis| self[axis].len())
    }

    /// How many matrices the region has.
    pub fn outer_len(&self) -> u64 {
        Loop::OUTER.iter().fold(1, |count, &axis| count.saturating_mul(self[axis].len()))
    }

    /// The region's matrix number `index`.
    pub fn matrix(mut self, mut index: u64) -> Self {
        for &axis in Loop::OUTER.iter().rev() {
            let span = self[axis];
            self[axis] = Span::single(span.start + index % span.len());
            index /= span.len();
        }
        self
    }
}

impl Index<Loop> for Region {
    type Output = Span;

    fn index(&self, axis: Loop) -> &Span {
        &self.0[axis as usize]
    }
}

impl IndexMut<Loop> for Region {
    fn index_mut(&mut self, axis: Loop) -> &mut Span {
        &mut self.0[axis as usize]
    }
}
