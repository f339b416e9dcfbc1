//! The GPU's own clock, read at the start and the end of each submit.

use std::cell::Cell;
use std::time::Duration;

/// Two for each submit. A timing with more submits than that has no time from the GPU.
const QUERIES: u32 = wgpu::QUERY_SET_MAX_QUERIES;

pub struct Timestamps {
    queries: wgpu::QuerySet,
    tick_ns: f64,
    /// How many timestamps have been asked for, while the clock runs.
    used: Cell<Option<u32>>,
}

impl Timestamps {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: QUERIES };
        device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            queries: device.create_query_set(&descriptor),
            tick_ns: queue.get_timestamp_period().into(),
            used: Cell::new(None),
        })
    }

    pub fn start(&self) {
        self.used.set(Some(0));
    }

    /// Where the next submit writes its timestamps, if the clock is running.
    pub fn next(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let first = self.used.take().filter(|&used| used < QUERIES)?;
        self.used.set(Some(first + 2));
        Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }

    /// Stops the clock, and gives how many timestamps it took.
    pub fn stop(&self) -> Option<u32> {
        self.used.take().filter(|&used| used > 0)
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder, count: u32, into: &wgpu::Buffer) {
        encoder.resolve_query_set(&self.queries, 0..count, into, 0);
    }

    pub fn total(&self, ticks: &[u64]) -> Option<Duration> {
        Duration::try_from_secs_f64(busy_ticks(ticks)? as f64 * self.tick_ns / 1e9).ok()
    }
}

/// Sums the submits' spans, counting once any time in which two overlap. macOS can give zeros, and a counter
/// can wrap round, and then there is no answer.
fn busy_ticks(ticks: &[u64]) -> Option<u64> {
    let add = |(total, last_end): (u64, u64), &[start, end]: &[u64; 2]| {
        (0 < start && start <= end && last_end <= end).then(|| (total + end - start.max(last_end), end))
    };
    ticks.as_chunks().0.iter().try_fold((0, 0), add).map(|(total, _)| total).filter(|&total| total > 0)
}

#[cfg(test)]
mod tests {
    use super::busy_ticks;

    #[test]
    fn gaps_and_overlaps_are_left_out_and_broken_timestamps_give_no_time() {
        assert_eq!(busy_ticks(&[10, 20, 50, 60, 55, 70]), Some(30));
        assert_eq!(busy_ticks(&[10, 20, 0, 0]), None);
        assert_eq!(busy_ticks(&[10, 20, 90, 5]), None);
    }
}
