// by_head[batch, head, row, col] = rotate(by_token[batch, row, head * cols + col]), or with MERGE the reverse
//
// Merging turns the rotary positions back, which makes each direction the other's gradient.
//
// A lane always stores a whole vec4. With ALIGNED it loads whole vec4s too. Otherwise a head may start in the
// middle of a vec4 of the tensor by token, and the lane collects its four values one by one.

{% include "common/piece.wgsl" %}
{% include "heads/rotary.wgsl" %}
{% include "heads/number.wgsl" %}

const MERGE = {{ MERGE | lower }};

struct Options {
    first_head: u32,
    group_size: u32,
    first_position: u32,
    rotated: u32,
    pairs: u32,
    log2_base: f32,
}

// One result of the head that starts at element `start` of `x`.
fn one_result(start: u32, row: u32, col: u32) -> f32 {
    let own = element_of(load_x((start + col) / 4u), start + col);
    if !is_rotated(col) {
        return own;
    }
    let at = start + partner_of(col);
    return rotate(own, element_of(load_x(at / 4u), at), piece.options.first_position + row, col, MERGE);
}

// Four results of the head that starts at vec4 `start4` of `x`.
fn four_results(start4: u32, row: u32, col4: u32) -> vec4<f32> {
    var values = load_x(start4 + col4);
    if is_rotated(4u * col4) {
        let partners = load_x(start4 + partner_of(4u * col4) / 4u);
{% for i in range(4) %}
        values[{{ i }}] = rotate(values[{{ i }}], partners[{{ i }}], piece.options.first_position + row, 4u * col4 + {{ i }}u, MERGE);
{% endfor %}
    }
    return values;
}

// Writes vec4 `at4` of a row by token, from whichever heads it spans. `z` is the grid's layer for `head`.
// Values that belong to another piece's heads stay as they are.
fn merge_unaligned(z: u32, head: u32, row: u32, at4: u32) {
    let at = row_start(piece.out, z, row) + at4;
    var values = load_out(at);
    for (var i = 0u; i < 4u; i++) {
        let owner = (4u * at4 + i) / piece.cols;
        if owner - piece.options.first_head < piece.outer.y * piece.outer.z {
            let start = 4u * row_start(piece.x, z + owner - head, row);
            values = with_element(values, i, one_result(start, row, (4u * at4 + i) % piece.cols));
        }
    }
    store_out(at, values);
}

@compute @workgroup_size(16, LANES / 16u)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.y;
    let col4 = id.x;
    if row >= piece.rows || col4 >= vec4s(piece.cols) {
        return;
    }
    let head = head_of(id.z);
    let head_start = head * piece.cols;
    let x_row = row_start(piece.x, id.z, row);
    let out_at = row_start(piece.out, id.z, row) + col4;

    if ALIGNED && MERGE {
        store_out(out_at + head_start / 4u, four_results(x_row, row, col4));
    } else if ALIGNED {
        store_out(out_at, four_results(x_row + head_start / 4u, row, col4));
    } else if MERGE {
        // A head's lanes write the vec4s that start inside it. The piece's first head may start inside another.
        let at4 = vec4s(head_start) + col4;
        if 4u * at4 < head_start + piece.cols {
            merge_unaligned(id.z, head, row, at4);
        }
        if col4 == 0u && head == piece.options.first_head && head_start % 4u != 0u {
            merge_unaligned(id.z, head, row, head_start / 4u);
        }
    } else {
        var values = vec4(0.0);
        for (var i = 0u; i < 4u; i++) {
            values = with_element(values, i, one_result(4u * x_row + head_start, row, min(4u * col4 + i, piece.cols - 1u)));
        }
        store_out(out_at, values);
    }
}
