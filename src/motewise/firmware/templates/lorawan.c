#include "{{ name }}.h"

static const {{ name }}_frame frames[] = {{ frames | array }};

static const {{ "uint16_t" if starts[-1] < 2**16 else "uint32_t" }} starts[{{ NAME }}_DEVICES + 1] = {{ starts | array }};

const {{ name }}_frame *{{ name }}_next(uint32_t index, uint32_t number)
{
    if (index >= {{ NAME }}_DEVICES || number >= (uint32_t)(starts[index + 1] - starts[index])) return 0;
    return &frames[starts[index] + number];
}
