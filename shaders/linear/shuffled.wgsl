// With many tokens, a linear module is a matmul whose `b` is transposed.

{% if STEPS > 1 %}{% set WIDE = ["b"] %}{% endif %}
{% include "matmul/shuffled.wgsl" %}
