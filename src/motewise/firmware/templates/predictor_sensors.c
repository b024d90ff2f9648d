/* Each sensor's band, heartbeat, cycle step, limits and cycle, in the order of the ids. */
#include "{{ name }}.h"

{% for rule in rules %}
const {{ name }}_sensor {{ name }}_sensor_{{ loop.index0 }} = {{ "{" }}{{ rule | join(", ") }}, {{ cycles[loop.index0] | array }}};
{% endfor %}

const {{ name }}_sensor *const {{ name }}_sensors[{{ NAME }}_DEVICES] = {
{% for rule in rules %}
    &{{ name }}_sensor_{{ loop.index0 }},
{% endfor %}
};
