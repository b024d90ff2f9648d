/* What a gateway or a commissioning tool needs to know of every device. */
#include "{{ name }}.h"

const char *const {{ name }}_ids[{{ NAME }}_DEVICES] = {
{% for id in ids %}
    {{ id | text }},
{% endfor %}
};
{% if learns %}

const uint8_t {{ name }}_trained[{{ NAME }}_DEVICES][{{ NAME }}_STATE_BYTES] = {{ trained | array }};
{% endif %}

uint32_t {{ name }}_find(const char *id)
{
    uint32_t index = 0;
    for (; index < {{ NAME }}_DEVICES; index++) {
        const char *ours = {{ name }}_ids[index], *theirs = id;
        while (*ours && *ours == *theirs) ours++, theirs++;
        if (*ours == *theirs) break;
    }
    return index;
}
