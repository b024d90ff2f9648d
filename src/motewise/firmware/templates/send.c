
{% if kind == "planned" %}
int {{ name }}_send({{ name }}_device *device, uint32_t slots, {{ name }}_exchange exchange)
{
    for (uint32_t slot = 0;; slot++) {
        const uint16_t pattern = {{ name }}_next(device, &slot);
        if (!pattern || slot >= slots) return 0;
        if (exchange(slot, pattern) == device->index) return 1;
    }
}
{% else %}
int {{ name }}_send({{ name }}_device *device, const float *context, {{ name }}_exchange exchange)
{
    for (unsigned slot = 0; slot < {{ NAME }}_SLOTS; slot++) {
        const uint16_t pattern = {{ name }}_act(device, slot, context);
        const uint32_t acked = exchange(slot, pattern);
        {{ name }}_learn(device, slot, pattern, acked != {{ NAME }}_NO_ACK);
        if (acked != {{ NAME }}_NO_ACK) return pattern && acked == device->index;
    }
    return 0;
}
{% endif %}
