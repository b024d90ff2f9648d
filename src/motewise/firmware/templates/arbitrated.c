{% extends "fixed.c" %}
{% block tables %}
{% set mask = "uint8_t" if channels <= 8 else "uint16_t" %}
static const uint8_t groups[{{ NAME }}_DEVICES] = {{ state.groups | array }};

static const double thresholds[{{ NAME }}_DEVICES] = {{ state.thresholds | array }};

static const {{ mask }} patterns[{{ NAME }}_DEVICES][{{ NAME }}_SLOTS] = {{ state.patterns | array }};

static const {{ mask }} yielded_patterns[{{ NAME }}_DEVICES][{{ NAME }}_SLOTS] = {{ state.yielded_patterns | array }};
{% endblock %}
{% block pilot %}(uint16_t)((1ul << {{ NAME }}_CHANNELS) - (1ul << groups[device->index])){% endblock %}
{% block act %}
    /* Only higher groups send pilots on the channels below this device's own. */
    double energy = 0.0;
    for (unsigned channel = 0; channel < groups[index]; channel++) {
        const double real = context[2 * channel], imaginary = context[2 * channel + 1];
        energy += real * real + imaginary * imaginary;
    }
    return energy > thresholds[index] ? yielded_patterns[index][slot] : patterns[index][slot];
{% endblock %}
