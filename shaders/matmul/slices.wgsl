// Fetching slices, 16 deep, of the ROWS x COLS tile's operands, for the structures that stage them in
// workgroup memory. A slice is COLS blocks of `b`, 4 x 4 each, followed by ROWS blocks of `a`.
// Neighbouring blocks lie side by side in memory whichever way an operand is stored, so loads coalesce.

const ROWS = {{ ROWS }}u;
const COLS = {{ COLS }}u;

// The (k4, col4) of a block of `b` within its slice.
fn place_in_b(block: u32) -> vec2<u32> {
{% if TRANSPOSED_B %}
    return vec2(block % 4u, block / 4u);
{% else %}
    return vec2(block / (COLS / 4u), block % (COLS / 4u));
{% endif %}
}

// The (k4, row4) of a block of `a`. Of 32 lanes, each four read 64 bytes of a row, or if it is
// transposed every fourth lane reads the next 16 of 128.
fn place_in_a(block: u32) -> vec2<u32> {
    return vec2(block % 4u, (block - COLS) / 4u);
}

fn fetch(group: vec3<u32>, block: u32, k4: u32) -> mat4x4<f32> {
    var fetched = mat4x4<f32>();
    if block < COLS {
        let place = place_in_b(block);
        fetched = block_of_b(group.z, k4 + place.x, group.x * (COLS / 4u) + place.y);
    } else if block < COLS + ROWS {
        let place = place_in_a(block);
        fetched = block_of_a(group.z, group.y * (ROWS / 4u) + place.y, k4 + place.x);
    }
    return fetched;
}
