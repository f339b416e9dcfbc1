// The two small matmuls, through workgroup memory, that tiled attention and its gradients are made of.
//
// The workgroup has ROWS rows of its own, and meets 32 other rows at a time. Its lanes are 8 across and 16 down.
// Lane (x, y) has the own rows y + 16 i, the other rows x + 8 j, and the vec4 columns x + 8 col.
//
// Each row has two vectors, side A and side B. The kernel that includes this file says what they are, by defining
// own_vec4(side, z, row, col4) and other_vec4(side, z, row, col4).
{% set OWN, COL4S = ROWS // 16, (HEAD4 + 7) // 8 %}

const ROWS = {{ ROWS }}u;
const OWN = ROWS / 16u;
const COL4S = (HEAD4 + 7u) / 8u;

// For each of a lane's own rows, a value for each of its four other rows.
alias PerPair = array<vec4<f32>, OWN>;
// For each of a lane's vec4 columns, a value in each of its own rows.
alias Sums = array<array<vec4<f32>, OWN>, COL4S>;

// Rows of 4 and of 8 vec4s are stored one longer, so that lanes reading down a column miss each other's banks.
const NARROW = 5u;
const WIDE = 9u;

// Slices of the own rows as [row, 4 col4], or weights as [row, 8 lanes].
var<workgroup> by_own: array<vec4<f32>, ROWS * WIDE>;
// Slices of the other rows, as [row, 4 col4] or [row, 8 col4].
var<workgroup> by_other: array<vec4<f32>, 32u * 8u>;

// The vec4s at `at` in four rows of `by_other`, which are eight rows apart.
fn four_others(at: u32, row_stride: u32) -> mat4x4<f32> {
    let step = 8u * row_stride;
    return mat4x4(by_other[at], by_other[at + step], by_other[at + 2u * step], by_other[at + 3u * step]);
}

// The dot products of the lane's own rows with its other rows.
fn dot_products(side: u32, z: u32, first_own: u32, first_other: u32, lane: u32) -> PerPair {
    let x = lane % 8u;
    let y = lane / 8u;
    var products = PerPair();
    for (var slice = 0u; slice < vec4s(piece.cols); slice += 4u) {
        let row = lane / 4u;
        let col4 = lane % 4u;
        workgroupBarrier();
{% for offset in range(0, ROWS, 32) %}
        by_own[(row + {{ offset }}u) * NARROW + col4] = own_vec4(side, z, first_own + row + {{ offset }}u, slice + col4);
{% endfor %}
        by_other[row * NARROW + col4] = other_vec4(side, z, first_other + row, slice + col4);
        workgroupBarrier();
{% for step in range(4) %}
        let others_{{ step }} = transpose(four_others(x * NARROW + {{ step }}u, NARROW));
{% for i in range(OWN) %}
        products[{{ i }}] = accumulate(products[{{ i }}], by_own[(y + {{ 16 * i }}u) * NARROW + {{ step }}u], others_{{ step }});
{% endfor %}
{% endfor %}
    }
    return products;
}

// Shares the lane's weights with the seven other lanes that have the same own rows.
fn stage_weights(weights: PerPair, lane: u32) {
{% for i in range(OWN) %}
    by_own[(lane / 8u + {{ 16 * i }}u) * WIDE + lane % 8u] = weights[{{ i }}];
{% endfor %}
}

// Adds one vec4 column of all 32 other rows, by their weights, to each of the lane's own rows.
fn add_weighted_column(so_far: PerPair, side: u32, z: u32, first_other: u32, col4: u32, lane: u32) -> PerPair {
    let y = lane / 8u;
    by_other[lane] = other_vec4(side, z, first_other + y, col4);
    by_other[lane + LANES] = other_vec4(side, z, first_other + y + 16u, col4);
    workgroupBarrier();
    var sums = so_far;
    for (var owner = 0u; owner < 8u; owner++) {
        let others = four_others(8u * owner + lane % 8u, 8u);
{% for i in range(OWN) %}
        sums[{{ i }}] = accumulate(sums[{{ i }}], by_own[(y + {{ 16 * i }}u) * WIDE + owner], others);
{% endfor %}
    }
    return sums;
}

// sums += weights . others
fn add_weighted_rows(sums: ptr<function, Sums>, weights: PerPair, side: u32, z: u32, first_other: u32, lane: u32) {
    workgroupBarrier();
    stage_weights(weights, lane);
    (*sums)[0] = add_weighted_column((*sums)[0], side, z, first_other, lane % 8u, lane);
{% for col in range(1, COL4S) %}
    workgroupBarrier();
    (*sums)[{{ col }}] = add_weighted_column((*sums)[{{ col }}], side, z, first_other, lane % 8u + {{ 8 * col }}u, lane);
{% endfor %}
}
