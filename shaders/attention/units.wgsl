// What attention and its gradients share on matrix units, in f16 with f32 sums.
//
// The workgroup has ROWS rows of its own, in four blocks of SIZE, and meets 32 other rows at a time. Each block is
// one subgroup's, which keeps its rows and its sums in cooperative matrices. WGSL cannot reach the elements of
// those, so scores pass through workgroup memory, where LANES_PER_ROW lanes share each own row.
//
// A driver may choose any subgroup size. With fewer than four subgroups the blocks take turns, and any subgroups
// beyond four repeat another's work, so the result is right either way.
//
// Each row has two vectors, side A and side B. The kernel that includes this file says what they are, by defining
// own_unscaled(side, z, row, col4) and other_wide(side, z, row, col8).
{% set MATRIX = "coop_mat" ~ SIZE ~ "x" ~ SIZE %}

alias MatrixA = {{ MATRIX }}<f16, A>;
alias MatrixB = {{ MATRIX }}<f16, B>;
alias Sums = {{ MATRIX }}<f32, C>;

const SIZE = {{ SIZE }}u;
const ROWS = 4u * SIZE;
// The head, padded to whole chunks of 32 columns.
const HEAD = {{ HEAD }}u;
const LANES_PER_ROW = LANES / ROWS;
const QUADS = 8u / LANES_PER_ROW;
// A lane fetches 8 columns of two neighbouring rows in each turn.
const TURNS = (2u * HEAD + LANES - 1u) / LANES;

// Lines are 16 bytes longer than their values, so that those of one matrix start in different banks.
const HEAD_LINE = HEAD + 8u;
const LINE = 32u + 8u;
const SUMS_LINE = 32u + 4u;

// One side of the other rows, as [other, col] for dot products, or as [col, other] for weighted sums.
var<workgroup> others: array<f16, HEAD * LINE>;
// [own row, 32]: products that come from the matrix units, and factors that go to them.
var<workgroup> products: array<f32, ROWS * SUMS_LINE>;
var<workgroup> factors: array<f16, ROWS * LINE>;

// A lane's share of one row of 32 values.
alias Quads = array<vec4<f32>, QUADS>;
alias Fetched = array<Wide_f16, 2u * TURNS>;

fn row_of(lane: u32) -> u32 {
    return lane / LANES_PER_ROW;
}

// The first of the 32 columns in the lane's quad.
fn col_of(lane: u32, quad: u32) -> u32 {
    return 4u * (lane % LANES_PER_ROW * QUADS + quad);
}

// Whether the lane's row is in one of the blocks that have their turn.
fn has_turn(lane: u32, first_block: u32, subgroups: u32) -> bool {
    return row_of(lane) / SIZE - first_block < subgroups;
}

// The same as `place`, in 128-bit loads.
fn wide_place(view: View, z: u32, count: u32, row: u32, col8: u32) -> u32 {
    return row_start(view, z, min(row, count - 1u)) / 2u + min(col8, (HEAD4 - 1u) / 2u);
}

fn read_products(lane: u32) -> Quads {
    var quads: Quads;
{% for quad in QUADS %}
    let at_{{ quad }} = row_of(lane) * SUMS_LINE + col_of(lane, {{ quad }}u);
    quads[{{ quad }}] = vec4(products[at_{{ quad }}], products[at_{{ quad }} + 1u], products[at_{{ quad }} + 2u], products[at_{{ quad }} + 3u]);
{% endfor %}
    return quads;
}

fn write_factors(lane: u32, quad: u32, values: vec4<f32>) {
{% for i in range(4) %}
    factors[row_of(lane) * LINE + col_of(lane, quad) + {{ i }}u] = f16(values[{{ i }}]);
{% endfor %}
}

// Puts 32 columns of the own rows' side A in `factors`. They are zero past the head, which cancels the others' padding.
//
// A kernel loads them into matrices, and starts its sums as those matrices times zero. Without that use before the
// hot loop, RADV counts a whole register for each 16-bit value that the loop keeps, and spills.
fn stage_own(z: u32, first_row: u32, chunk: u32, lane: u32) {
    workgroupBarrier();
{% for quad in QUADS %}
    let col4_{{ quad }} = 8u * chunk + col_of(lane, {{ quad }}u) / 4u;
    write_factors(lane, {{ quad }}u, in_head(own_unscaled(SIDE_A, z, first_row + row_of(lane), col4_{{ quad }}), col4_{{ quad }}));
{% endfor %}
    workgroupBarrier();
}

fn fetch_others(side: u32, z: u32, first_other: u32, lane: u32) -> Fetched {
    var fetched: Fetched;
{% for turn in TURNS %}{% for i in range(2) %}
    fetched[{{ 2 * turn + i }}] = other_wide(side, z, first_other + lane % 16u * 2u + {{ i }}u, lane / 16u + {{ turn }}u * LANES / 16u);
{% endfor %}{% endfor %}
    return fetched;
}

// Stages eight columns of one other row. `steps` is how far apart two rows lie in `others`, and two columns.
fn stage_eight(wide: Wide_f16, other: u32, col8: u32, steps: vec2<u32>) {
    let at = other * steps.x + 8u * col8 * steps.y;
    let low = bitcast<vec4<f16>>(words_of(wide).xy);
    let high = bitcast<vec4<f16>>(words_of(wide).zw);
{% for i in range(4) %}
    others[at + {{ i }}u * steps.y] = low[{{ i }}];
    others[at + {{ i + 4 }}u * steps.y] = high[{{ i }}];
{% endfor %}
}

const FOR_DOT_PRODUCTS = vec2(HEAD_LINE, 1u);
const FOR_WEIGHTED_SUMS = vec2(1u, LINE);

fn stage_others(fetched: Fetched, lane: u32, steps: vec2<u32>) {
{% for turn in TURNS %}
    let col8_{{ turn }} = lane / 16u + {{ turn }}u * LANES / 16u;
    if {{ turn + 1 }}u * LANES <= 2u * HEAD || col8_{{ turn }} < HEAD / 8u {
        stage_eight(fetched[{{ 2 * turn }}], lane % 16u * 2u, col8_{{ turn }}, steps);
        stage_eight(fetched[{{ 2 * turn + 1 }}], lane % 16u * 2u + 1u, col8_{{ turn }}, steps);
    }
{% endfor %}
}

// Where a subgroup's matrix number `j` starts, in each of the arrays.
fn in_products(block: u32, j: u32) -> u32 {
    return (block * SUMS_LINE + j) * SIZE;
}

fn in_factors(block: u32, j: u32) -> u32 {
    return (block * LINE + j) * SIZE;
}

// `j` counts along the other rows and `k` along the head.
fn in_others(j: u32, k: u32, steps: vec2<u32>) -> u32 {
    return (j * steps.x + k * steps.y) * SIZE;
}
