// With many tokens, a linear module is a matmul whose `b` is transposed.

{% include "matmul/cooperative.wgsl" %}
