#include "{{ name }}.h"

{% block tables %}{% endblock %}

int {{ name }}_init({{ name }}_device *device, uint32_t index)
{
    device->index = index;
    return index < {{ NAME }}_DEVICES;
}

uint16_t {{ name }}_pilot(const {{ name }}_device *device)
{
    if (device->index >= {{ NAME }}_DEVICES) return 0;
    return {% block pilot %}0{% endblock %};
}

uint16_t {{ name }}_act({{ name }}_device *device, unsigned slot, const float *context)
{
    const uint32_t index = device->index;
    if (index >= {{ NAME }}_DEVICES || slot >= {{ NAME }}_SLOTS) return 0;
{% block act %}{% endblock %}
}

void {{ name }}_learn({{ name }}_device *device, unsigned slot, uint16_t pattern, int ack)
{
    (void)device, (void)slot, (void)pattern, (void)ack;
}
{% include "send.c" %}
