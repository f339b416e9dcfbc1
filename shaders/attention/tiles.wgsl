{# The two small matmuls through workgroup memory of which tiled attention is made. The workgroup is 8 x 16
   lanes. Lane (x, y) has OWN rows of its own, y + 16 i, and of the 32 other rows those at x + 8 j. #}

{% macro declare_tiles(OWN) %}
const TILE_ROWS = {{ 16 * OWN }}u;
// Rows of 4 and of 8 vec4s are stored one longer, so that lanes reading down a column miss each
// other's banks.
const NARROW = 5u;
const WIDE = 9u;

// Slices of the own rows [row, 4 col4], or weights [row, 8 lanes].
var<workgroup> by_own: array<vec4<f32>, TILE_ROWS * WIDE>;
// Slices of the other rows, [row, 4 col4] or [row, 8 col4].
var<workgroup> by_other: array<vec4<f32>, 32u * 8u>;
{% endmacro %}

{# Declares result_i: the dot products of own row i with the lane's four other rows. #}
{% macro dot_tile(result, load_own, first_own, load_other, first_other, OWN) %}
{% for i in range(OWN) %}
        var {{ result }}_{{ i }} = vec4(0.0);
{% endfor %}
        for (var slice = 0u; slice < vec4s(piece.cols); slice += 4u) {
            let row = lane / 4u;
            let col4 = slice + lane % 4u;
            workgroupBarrier();
{% for i in range(OWN // 2) %}
            by_own[(row + {{ 32 * i }}u) * NARROW + lane % 4u] = {{ load_own }}(z, {{ first_own }} + row + {{ 32 * i }}u, col4);
{% endfor %}
            by_other[row * NARROW + lane % 4u] = {{ load_other }}(z, {{ first_other }} + row, col4);
            workgroupBarrier();
{% for step in range(4) %}
            let other_{{ step }} = transpose(mat4x4({% for j in range(4) %}by_other[(x + {{ 8 * j }}u) * NARROW + {{ step }}u], {% endfor %}));
{% for i in range(OWN) %}
            {{ result }}_{{ i }} = accumulate({{ result }}_{{ i }}, by_own[(y + {{ 16 * i }}u) * NARROW + {{ step }}u], other_{{ step }});
{% endfor %}
{% endfor %}
        }
{% endmacro %}

{# Adds to result_i_col all 32 other rows, by the weights_i of the 8 lanes that share own row i. #}
{% macro mix_tile(result, weights, load_other, first_other, OWN, COL4S) %}
{% for col in range(COL4S) %}
        workgroupBarrier();
{% if col == 0 %}
{% for i in range(OWN) %}
        by_own[(y + {{ 16 * i }}u) * WIDE + x] = {{ weights }}_{{ i }};
{% endfor %}
{% endif %}
{% for half in range(2) %}
        by_other[lane + {{ 128 * half }}u] = {{ load_other }}(z, {{ first_other }} + y + {{ 16 * half }}u, x + {{ 8 * col }}u);
{% endfor %}
        workgroupBarrier();
        for (var owner = 0u; owner < 8u; owner++) {
            let values = mat4x4({% for j in range(4) %}by_other[(owner + {{ 8 * j }}u) * 8u + x], {% endfor %});
{% for i in range(OWN) %}
            {{ result }}_{{ i }}_{{ col }} = accumulate({{ result }}_{{ i }}_{{ col }}, by_own[(y + {{ 16 * i }}u) * WIDE + owner], values);
{% endfor %}
        }
{% endfor %}
{% endmacro %}
