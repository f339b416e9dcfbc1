{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// A workgroup stages a vec4 of each row of `a`. Every lane reads them at the same constant address,
// which the driver turns into a broadcast. ROWS is a multiple of LANES.
var<workgroup> staged: array<vec4<f32>, {{ ROWS }}>;
{% endblock %}

{% block prepare %}
{% for i in range(ROWS // LANES) %}
    let a_start_{{ i }} = a_row_start(group.z, first_row + {{ i * LANES }}u + lane);
{% endfor %}
{% endblock %}

{% block fetch %}
        workgroupBarrier();
{% for i in range(ROWS // LANES) %}
        staged[{{ i * LANES }}u + lane] = a[a_start_{{ i }} + k4];
{% endfor %}
        workgroupBarrier();
{% endblock %}

{% block a_of_row %}staged[{{ row }}]{% endblock %}
