// d_table[row, col] (+)= scale * sum over the tokens whose id is `row` of d_out[token, col]
// A lane owns one vec4 column of ROWS rows and walks all the tokens, so repeated ids add up in order and
// with no atomics.

{% include "common/piece.wgsl" %}

{% include "common/lookup.wgsl" %}

const ROWS = {{ ROWS }}u;

fn add_to(row: u32, col4: u32, sum: vec4<f32>) {
    store_sum_d_table(0u, row, col4, fma(sum, vec4(piece.options.scale), load_sum_d_table(0u, row, col4)), false);
}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) invocation: vec3<u32>) {
    let col4 = invocation.x;
    if col4 >= vec4s(piece.cols) {
        return;
    }
    let first_row = invocation.y * ROWS;
    let rows = min(ROWS, piece.rows - first_row);
    if piece.first != 0u {
        for (var row = 0u; row < rows; row++) {
            store_sum_d_table(0u, first_row + row, col4, vec4(0.0), false);
        }
    }
    // A run of one id is summed in a register: every token may have the same type.
    var row = rows;
    var sum = vec4(0.0);
    var position = piece.depth_origin % piece.options.period;
    for (var token = 0u; token < piece.depth; token++) {
        // An id before these rows wraps round, and so is past their end too.
        let wanted = id_of(token, position) - piece.row_origin - first_row;
        position = select(position + 1u, 0u, position + 1u == piece.options.period);
        if wanted < rows {
            if wanted != row && row < rows {
                add_to(first_row + row, col4, sum);
                sum = vec4(0.0);
            }
            row = wanted;
            sum += load_d_out(row_start(piece.d_out, 0u, token) + col4);
        }
    }
    if row < rows {
        add_to(first_row + row, col4, sum);
    }
}
