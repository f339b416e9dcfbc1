// As many multiplies of cooperative matrices as an adapter can issue, with no memory traffic. Each of CHAINS sums
// takes in the same product again and again. The factors are small whole numbers, so the result is exact.

enable wgpu_cooperative_matrix;
enable f16;
{% set MATRIX = "coop_mat" ~ SIZE ~ "x" ~ SIZE %}

struct Run {
    rounds: u32,
    factor: f32,
}

// Beside cooperative matrices, naga turns an atomic in storage, or a storageBarrier, into invalid SPIR-V: it gives
// them device scope, and leaves out the capability for that. So the last workgroup counts for all.
struct Tally {
    subgroups: u32,
    any_wrong: u32,
}

@group(0) @binding(0) var<uniform> run: Run;
@group(0) @binding(1) var<storage, read_write> tally: Tally;

const LANES = {{ LANES }}u;
const SIZE = {{ SIZE }}u;
const CHAINS = {{ CHAINS }}u;

var<workgroup> factors: array<f16, SIZE * SIZE>;
// The sums start from different values, so that no compiler can merge their chains.
var<workgroup> sums: array<f32, CHAINS * SIZE * SIZE>;

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    for (var at = lane; at < CHAINS * SIZE * SIZE; at += LANES) {
        sums[at] = f32(at);
        if at < SIZE * SIZE {
            factors[at] = f16(run.factor);
        }
    }
    workgroupBarrier();
    let a = coopLoad<{{ MATRIX }}<f16, A>>(&factors[0], SIZE);
    let b = coopLoad<{{ MATRIX }}<f16, B>>(&factors[0], SIZE);
{% for i in range(CHAINS) %}
    var sum_{{ i }} = coopLoad<{{ MATRIX }}<f32, C>>(&sums[{{ i }}u * SIZE * SIZE], SIZE);
{% endfor %}
    workgroupBarrier();
    for (var round = 0u; round < run.rounds; round++) {
{% for _ in range(LAPS) %}{% for i in range(CHAINS) %}
        sum_{{ i }} = coopMultiplyAdd(a, b, sum_{{ i }});
{% endfor %}{% endfor %}
    }
    // Every subgroup stores the same values.
{% for i in range(CHAINS) %}
    coopStore(sum_{{ i }}, &sums[{{ i }}u * SIZE * SIZE], SIZE);
{% endfor %}
    workgroupBarrier();
    let added = f32(run.rounds * {{ LAPS }}u * SIZE) * run.factor * run.factor;
    for (var at = lane; at < CHAINS * SIZE * SIZE; at += LANES) {
        if sums[at] != f32(at) + added {
            tally.any_wrong = 1u;
        }
    }
    if lane == 0u && all(group + 1u == grid) {
        tally.subgroups += subgroups * grid.x * grid.y;
    }
}
