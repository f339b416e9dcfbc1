{% if NEEDS_F16 %}
enable f16;

{% endif %}
{% for codec in CODECS %}
{% include codec %}

{% endfor %}
