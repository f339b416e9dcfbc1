// Merging a lane's share of the runs of keys. The kernel defines run_at(starts, run, col4), which gives one as a `Merged`.
// `starts` are where the first run has its values and its stats.

// A run past the last one counts for nothing.
fn run_among(count: u32, starts: vec2<u32>, run: u32, col4: u32) -> Merged {
    let loaded = run_at(starts, min(run, count - 1u), col4);
    let counts = select(0.0, 1.0, run < count);
    return Merged(loaded.total * counts, loaded.row_max, loaded.sum * counts);
}

// Merges every `step`-th run from `first` on. It takes four at a time, so that their loads are in flight together.
fn merge_runs(starts: vec2<u32>, first: u32, step: u32, count: u32, col4: u32) -> Merged {
    var merged = Merged(vec4(0.0), FLOOR, 0.0);
    for (var run = first; run < count; run += 4u * step) {
{% for n in range(4) %}
        let run_{{ n }} = run_among(count, starts, run + {{ n }}u * step, col4);
{% endfor %}
        merged = merge(merged, merge(merge(run_0, run_1), merge(run_2, run_3)));
    }
    return merged;
}
