// The matmul in which a lane owns a few vec4 columns in all ROWS rows of a tile, and loads its own part of `b`.
// Every lane needs all of `a`. The kernel that includes this file decides how it gets there, by defining:
//   fetch_a(starts, first_row, k4, lane), which fetches STEPS vec4s of each of the tile's rows
//   fetched_a(row, step), which gives one of those vec4s, and is called with constants
{% set COL4S = COLS // 4 // LANES %}

const ROWS = {{ ROWS }}u;
const STEPS = {{ STEPS }}u;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if is_idle(group) {
        return;
    }
    let first_row = group.y * ROWS;
    let starts = starts_of(group);
{% for col in range(COL4S) %}
    let col4_{{ col }} = (group.x * {{ COL4S }}u + {{ col }}u) * LANES + lane;
{% for row in range(ROWS) %}
    var sum_{{ row }}_{{ col }} = vec4(0.0);
{% endfor %}
{% endfor %}

    // Sums that spill are loaded and stored once in each round, so a round takes STEPS vec4s of depth.
    for (var k4 = 0u; k4 < vec4s(piece.depth); k4 += STEPS) {
{% for step in range(STEPS) %}{% for col in range(COL4S) %}
        let b_{{ step }}_{{ col }} = block_of_b(starts, k4, {{ step }}u, col4_{{ col }});
{% endfor %}{% endfor %}
        fetch_a(starts, first_row, k4, lane);
{% for row in range(ROWS) %}{% for step in range(STEPS) %}
        let a_{{ row }}_{{ step }} = fetched_a({{ row }}u, {{ step }}u);
{% for col in range(COL4S) %}
        sum_{{ row }}_{{ col }} = accumulate(sum_{{ row }}_{{ col }}, a_{{ row }}_{{ step }}, b_{{ step }}_{{ col }});
{% endfor %}
{% endfor %}{% endfor %}
    }

    // Stores take most of the time to compile. So only eight rows' are written out, in a loop that
    // moves the other sums up, which keeps every index constant and the sums in registers.
{% for col in range(COL4S) %}
    let bias_{{ col }} = bias_of(group, col4_{{ col }});
{% endfor %}
    for (var row = first_row; row < min(first_row + ROWS, piece.rows); row += 8u) {
{% for row in range(ROWS) %}{% for col in range(COL4S) %}
{% if row < 8 %}
        store_result(group.z, row + {{ row }}u, col4_{{ col }}, sum_{{ row }}_{{ col }}, bias_{{ col }});
{% else %}
        sum_{{ row - 8 }}_{{ col }} = sum_{{ row }}_{{ col }};
{% endif %}
{% endfor %}{% endfor %}
    }
}
