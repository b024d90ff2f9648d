/* When and how each of {{ devices }} LoRaWAN devices sends an alarm.
 * Made by Motewise. C99 and C++; no heap, no library.
 */
#ifndef {{ NAME }}_H
#define {{ NAME }}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define {{ NAME }}_DEVICES {{ devices }}u
#define {{ NAME }}_PLAN {{ identifier | text }}
#define {{ NAME }}_ANY_CHANNEL 0u

typedef struct {
    uint32_t delay_ms; /* from the moment at which this device noticed the event */
    uint8_t spreading_factor;
    uint8_t channel; /* from 1, or {{ NAME }}_ANY_CHANNEL to let the stack hop */
} {{ name }}_frame;

/* Frame `number`, from 0, of device `index`, as listed in {{ name }}_devices.csv. The frames are in
 * order of time. Returns null after the device's last frame, and if there is no such device.
 */
const {{ name }}_frame *{{ name }}_next(uint32_t index, uint32_t number);

{% include "ending.h" %}
