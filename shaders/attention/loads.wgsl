// What attention's forward and backward kernels share. A lane has rows of its own, along the piece's
// rows, and meets others, along its depth.

const HEAD4 = {{ HEAD4 }}u;

// Rows and columns past the end repeat the last one, so that loads need no branch.
fn own_start(view: View, z: u32, row: u32) -> u32 {
    return row_start(view, z, min(row, piece.rows - 1u));
}

fn other_start(view: View, z: u32, row: u32) -> u32 {
    return row_start(view, z, min(row, piece.depth - 1u));
}

fn clamp_col(col4: u32) -> u32 {
    return min(col4, HEAD4 - 1u);
}

// Zero past the head's end. One side of each dot product has this, to cancel the other's padding.
fn in_head(value: vec4<f32>, col4: u32) -> vec4<f32> {
    return select(vec4(0.0), value, before(4u * col4, piece.cols));
}

// How many of this piece's keys a query sees, when the queries are the piece's rows.
fn keys_before(key_length: u32, query: u32) -> u32 {
    var end = key_length;
    if piece.causal != 0u {
        end = min(end, piece.row_origin + query + 1u);
    }
    return min(max(end, piece.depth_origin) - piece.depth_origin, piece.depth);
}
