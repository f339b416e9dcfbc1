// The delta rule as it is written, with four rows of the state for each invocation. Read this kernel first.

{% include "delta/common.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let row4 = group.y * LANES + lane;
    if 4u * row4 >= piece.rows {
        return;
    }
    let head = head_at(group.z);
    var blocks: array<mat4x4<f32>, HEAD4>;
    for (var col4 = 0u; col4 < HEAD4; col4++) {
        blocks[col4] = block_at(group.z, row4, col4);
    }

    for (var token = 0u; token < piece.depth; token++) {
        var squares = vec2(0.0);
        var answer = vec4(0.0); // state key
        for (var col4 = 0u; col4 < HEAD4; col4++) {
            let key = k_of(head, token, col4);
            let query = q_of(head, token, col4);
            squares += vec2(dot(key, key), dot(query, query));
            answer += blocks[col4] * key;
        }
        let factors = factors_of(head, gates_of(head, token), squares);
        let correction = factors.strength * (v_of(head, token, row4) - factors.decay * factors.key * answer);
        var result = vec4(0.0);
        for (var col4 = 0u; col4 < HEAD4; col4++) {
            blocks[col4] = updated(blocks[col4], factors.decay, correction, k_of(head, token, col4) * factors.key);
            result += blocks[col4] * q_of(head, token, col4);
        }
        store_rows(head, token, row4, result * factors.query);
    }

    for (var col4 = 0u; col4 < HEAD4; col4++) {
        store_block(group.z, row4, col4, blocks[col4]);
    }
}
