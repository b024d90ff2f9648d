/* Runs the self-test. Leave this file out of your firmware. */
#include <stdio.h>

#include "{{ name }}.h"

int main(void)
{
    const unsigned long failures = {{ name }}_selftest();
    printf("%lu of %lu decisions differ from Python's\n", failures, (unsigned long){{ NAME }}_VECTORS);
    return failures != 0;
}
