// The delta rule, one token at a time, with the state in registers. It is read once and written once, which is all that
// decoding costs. SHARES neighbouring lanes have neighbouring parts of the same four rows.
//
// The query asks the state before its update, and the update's share is added afterwards. So a token needs one sum across lanes.

{% set OWN = range((HEAD4 + SHARES - 1) // SHARES) %}
{% include "delta/common.wgsl" %}

const SHARES = {{ SHARES }}u;

struct Sums {
    of_key: vec4<f32>,
    of_query: vec4<f32>,
    products: vec4<f32>, // key . key, query . query and key . query
}

{% if SHARES > 1 %}
// Tokens take turns with two sets, which saves a barrier.
var<workgroup> of_lanes: array<Sums, 2u * LANES>;

fn team_sums(own: Sums, token: u32, lane: u32) -> Sums {
    of_lanes[token % 2u * LANES + lane] = own;
    workgroupBarrier();
    var sums = Sums();
    for (var share = 0u; share < min(SHARES, piece.cols / 4u); share++) {
        let other = of_lanes[token % 2u * LANES + lane / SHARES * SHARES + share];
        sums = Sums(sums.of_key + other.of_key, sums.of_query + other.of_query, sums.products + other.products);
    }
    return sums;
}

{% endif %}
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let own_row4 = (group.y * LANES + lane) / SHARES;
    let row4 = min(own_row4, piece.rows / 4u - 1u);
    let share = lane % SHARES;
    let head = head_at(group.z);
{% for j in OWN %}
    // Past the head, a lane repeats its end, and takes the key and the query as zero.
    let is_inside_{{ j }} = share + {{ j }}u * SHARES < HEAD4;
    let col4_{{ j }} = min(share + {{ j }}u * SHARES, HEAD4 - 1u);
    var block_{{ j }} = block_at(group.z, row4, col4_{{ j }});
{% endfor %}

    for (var token = 0u; token < piece.depth; token++) {
        let gates = gates_of(head, token);
        let values = v_of(head, token, row4);
        var sums = Sums();
{% for j in OWN %}
        let key_{{ j }} = select(vec4(0.0), k_of(head, token, col4_{{ j }}), is_inside_{{ j }});
        let query_{{ j }} = select(vec4(0.0), q_of(head, token, col4_{{ j }}), is_inside_{{ j }});
        sums.of_key = accumulate(sums.of_key, key_{{ j }}, block_{{ j }});
        sums.of_query = accumulate(sums.of_query, query_{{ j }}, block_{{ j }});
        sums.products += vec4(dot(key_{{ j }}, key_{{ j }}), dot(query_{{ j }}, query_{{ j }}), dot(key_{{ j }}, query_{{ j }}), 0.0);
{% endfor %}
{% if SHARES > 1 %}
        sums = team_sums(sums, token, lane);
{% endif %}
        let factors = factors_of(head, gates, sums.products.xy);
        let correction = factors.strength * factors.key * (values - factors.decay * factors.key * sums.of_key);
        if share == 0u && own_row4 == row4 {
            store_rows(head, token, row4, factors.query * (factors.decay * sums.of_query + correction * sums.products.z));
        }
{% for j in OWN %}
        block_{{ j }} = updated(block_{{ j }}, factors.decay, correction, key_{{ j }});
{% endfor %}
    }

{% for j in OWN %}
    if is_inside_{{ j }} && own_row4 == row4 {
        store_block(group.z, row4, col4_{{ j }}, block_{{ j }});
    }
{% endfor %}
}
