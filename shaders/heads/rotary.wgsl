// Rotary positions turn element i of a head together with element i + rotated / 2, by the position's angle. With ALIGNED,
// heads and those halves are whole vec4s. The op's `Options` have `rotated`, `pairs` and `log2_base`.

{% include "common/angles.wgsl" %}

const ROTARY = {{ ROTARY | lower }};
const ALIGNED = {{ ALIGNED | lower }};

fn is_rotated(col: u32) -> bool {
    return ROTARY && col < piece.options.rotated;
}

// The column that a rotated column turns with.
fn partner_of(col: u32) -> u32 {
    let half = piece.options.rotated / 2u;
    return select(col - half, col + half, col < half);
}

fn rotate(own: f32, partner: f32, position: u32, col: u32, backwards: bool) -> f32 {
    let pair = min(col, partner_of(col));
    let turn = sin_cos(select(0u, position, pair < piece.options.pairs), pair, piece.options.rotated, piece.options.log2_base);
    return own * turn.y + partner * turn.x * select(-1.0, 1.0, (col == pair) == backwards);
}
