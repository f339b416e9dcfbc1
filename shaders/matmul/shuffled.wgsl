{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// The workgroup is one subgroup. Each lane loads its share of the rows of `a`, and hands them to the
// others by shuffle. Only adapters whose subgroups always have LANES lanes may run it.
{% endblock %}

{% block prepare %}
{% for i in range(ROWS // LANES) %}
    let a_start_{{ i }} = a_row_start(group.z, first_row + {{ i * LANES }}u + lane);
{% endfor %}
{% endblock %}

{% block fetch %}
{% for i in range(ROWS // LANES) %}
        let share_{{ i }} = a[a_start_{{ i }} + k4];
{% endfor %}
{% endblock %}

{% block a_of_row %}subgroupShuffle(share_{{ row // LANES }}, {{ row % LANES }}u){% endblock %}
