{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// Each lane loads `a` for itself. There is no workgroup memory, no barrier and no optional feature.
{% endblock %}

{% block prepare %}
{% for row in range(ROWS) %}
    let a_start_{{ row }} = a_row_start(group.z, first_row + {{ row }}u);
{% endfor %}
{% endblock %}

{% block a_of_row %}a[a_start_{{ row }} + k4]{% endblock %}
