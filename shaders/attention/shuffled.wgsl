{% extends "attention/rows.wgsl" %}

{% block declarations %}
// The workgroup is one subgroup. Each lane loads its share of the eight keys and values, and hands them
// to the others by shuffle. Only adapters whose subgroups always have LANES lanes may run it.
{% endblock %}

{% block fetch %}
{% for i in range(8 // LANES) %}
{% for col in range(HEAD4) %}
        let k_share_{{ i }}_{{ col }} = load_k(z, key + {{ i * LANES }}u + lane, {{ col }}u);
        let v_share_{{ i }}_{{ col }} = load_v(z, key + {{ i * LANES }}u + lane, {{ col }}u);
{% endfor %}
{% endfor %}
{% endblock %}

{% block k_of_key %}subgroupShuffle(k_share_{{ j // LANES }}_{{ col }}, {{ j % LANES }}u){% endblock %}
{% block v_of_key %}subgroupShuffle(v_share_{{ j // LANES }}_{{ col }}, {{ j % LANES }}u){% endblock %}
