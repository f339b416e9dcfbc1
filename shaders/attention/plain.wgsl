// Fused attention with one query for each invocation, and one key at a time. Read this kernel first: the others
// compute the same online softmax, on several queries and keys at once.

{% include "attention/common.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(workgroup_id) group: vec3<u32>) {
    let z = group.z;
    let query = group.y * LANES + id.x;
    let resumed = resume_stats(z, query);
    var row_max = resumed.x;
    var row_sum = resumed.y;
    var weighted: array<vec4<f32>, HEAD4>; // the sum of exp2(score - row_max) * v[key]

    let keys = visible_keys(z, query, query);
    for (var key = keys.start; key < keys.end; key++) {
        var score = 0.0;
        for (var col4 = 0u; col4 < HEAD4; col4++) {
            score += dot(query_vec4(z, query, col4), key_vec4(z, key, col4));
        }
        score = capped(vec4(score)).x;
        // A new largest score shrinks everything that was summed against the old one.
        let new_max = max(row_max, score);
        let decay = exp2(row_max - new_max);
        let weight = exp2(score - new_max);
        row_max = new_max;
        row_sum = row_sum * decay + weight;
        for (var col4 = 0u; col4 < HEAD4; col4++) {
            weighted[col4] = weighted[col4] * decay + weight * value_vec4(z, key, col4);
        }
    }

    save_stats(z, query, row_max, row_sum);
    let share = shares(resumed, row_max, row_sum);
    for (var col4 = 0u; col4 < HEAD4; col4++) {
        store_result(z, query, col4, weighted[col4], share);
    }
}
