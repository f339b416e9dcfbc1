// As many fused multiply-adds as an adapter can issue, with no memory traffic.
// CHAINS values in a ring each take in the next, so that no compiler can fold or drop any. `keep` is zero at run
// time, which leaves the values unchanged and the result exact. Each FMA adds into its own destination, which is
// the form that RDNA3 can issue in pairs.

struct Run {
    rounds: u32,
    keep: f32,
    checksum: f32, // of the first lane
}

struct Tally {
    workgroups: atomic<u32>,
    any_wrong: atomic<u32>,
}

@group(0) @binding(0) var<uniform> run: Run;
@group(0) @binding(1) var<storage, read_write> tally: Tally;

@compute @workgroup_size({{ LANES }})
fn main(@builtin(local_invocation_index) lane: u32) {
    let keep = run.keep;
{% for i in range(CHAINS) %}
    var x_{{ i }} = f32(lane + {{ i }}u);
{% endfor %}
    for (var round = 0u; round < run.rounds; round++) {
{% for _ in range(LAPS) %}{% for i in range(CHAINS) %}
        x_{{ i }} = fma(x_{{ (i + 1) % CHAINS }}, keep, x_{{ i }});
{% endfor %}{% endfor %}
    }
    if {% for i in range(CHAINS) %}{{ i + 1 }}.0 * (x_{{ i }} - f32(lane)) + {% endfor %}0.0 != run.checksum {
        atomicOr(&tally.any_wrong, 1u);
    }
    if lane == 0u {
        atomicAdd(&tally.workgroups, 1u);
    }
}
