{% extends "attention/rows.wgsl" %}

{% block declarations %}
// A workgroup stages eight keys and values. Every lane reads them at the same constant address, which
// the driver turns into a broadcast.
var<workgroup> staged_k: array<vec4<f32>, 8u * HEAD4>; // [key, col4]
var<workgroup> staged_v: array<vec4<f32>, 8u * HEAD4>;
{% endblock %}

{% block fetch %}
        workgroupBarrier();
        for (var at = lane; at < 8u * HEAD4; at += {{ LANES }}u) {
            staged_k[at] = load_k(z, key + at / HEAD4, at % HEAD4);
            staged_v[at] = load_v(z, key + at / HEAD4, at % HEAD4);
        }
        workgroupBarrier();
{% endblock %}

{% block k_of_key %}staged_k[{{ j * HEAD4 + col }}]{% endblock %}
{% block v_of_key %}staged_v[{{ j * HEAD4 + col }}]{% endblock %}
