{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// A workgroup stages STEPS vec4s of each row of `a`. Every lane reads them at the same constant address,
// which the driver turns into a broadcast. ROWS times STEPS is at most 4 LANES.
var<workgroup> staged: array<vec4<f32>, {{ ROWS * STEPS }}>; // [step, row]
{% endblock %}

{% block fetch %}
        workgroupBarrier();
        if lane < {{ ROWS * STEPS // 4 }}u {
            let block = load_a(group.z, first_row / 4u + lane % {{ ROWS // 4 }}u, k4 + lane / {{ ROWS // 4 }}u);
{% for i in range(4) %}
            staged[4u * lane + {{ i }}u] = block[{{ i }}];
{% endfor %}
        }
        workgroupBarrier();
{% endblock %}

{% block a_of_row %}staged[{{ step * ROWS + row }}]{% endblock %}
