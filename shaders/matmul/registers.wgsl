{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// Each lane loads `a` for itself. There is no workgroup memory, no barrier and no optional feature.
{% endblock %}

{% block fetch %}
{% for i in range(ROWS // 4) %}
        let block_{{ i }} = load_a(group.z, first_row / 4u + {{ i }}u, k4);
{% endfor %}
{% endblock %}

{% block a_of_row %}block_{{ row // 4 }}[{{ row % 4 }}]{% endblock %}
