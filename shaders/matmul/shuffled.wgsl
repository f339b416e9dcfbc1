{% extends "matmul/columns.wgsl" %}

{% block declarations %}
// The workgroup is one subgroup. Each lane loads its share of the rows of `a`, and hands them to the
// others by shuffle. Only adapters whose subgroups always have LANES lanes may run it.
{% endblock %}

{% block fetch %}
{% for i in range(ROWS // 4 // LANES) %}
        let share_{{ i }} = load_a(group.z, first_row / 4u + {{ i * LANES }}u + lane, k4);
{% endfor %}
{% endblock %}

{% block a_of_row %}subgroupShuffle(share_{{ row // 4 // LANES }}[{{ row % 4 }}], {{ row // 4 % LANES }}u){% endblock %}
