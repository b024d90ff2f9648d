/* Alarm access for {{ devices }} devices on {{ channels }} channel(s) in {{ slots }} slot(s): the {{ kind }} scheme.
 * Made by Motewise. C99 and C++; no heap, no library.
 *
 * A pilot or pattern is a bit mask: bit m is channel m + 1, and 0 is silence.
 */
#ifndef {{ NAME }}_H
#define {{ NAME }}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define {{ NAME }}_DEVICES {{ devices }}u
#define {{ NAME }}_CHANNELS {{ channels }}u
#define {{ NAME }}_SLOTS {{ slots }}u
#define {{ NAME }}_NO_ACK UINT32_C(0xFFFFFFFF)
{% if kind == "planned" %}
#define {{ NAME }}_PLAN {{ identifier | text }}
{% if channel_numbers %}
/* The 802.15.4 number of each channel, to initialise an array with. */
#define {{ NAME }}_CHANNEL_NUMBERS {{ "{" ~ channel_numbers | join(", ") ~ "}" }}
{% endif %}
{% endif %}
{% if learns %}
#define {{ NAME }}_STATE_BYTES {{ trained.shape[1] }}u
{% endif %}

/* All of one device's memory. */
typedef struct {
{% if learns %}
    uint64_t stream;
    uint32_t recent_misses[{{ NAME }}_SLOTS];
    uint32_t usual_misses[{{ NAME }}_SLOTS];
    uint16_t ages[{{ NAME }}_SLOTS];
    uint16_t penalties[{{ NAME }}_SLOTS][{{ NAME }}_CHANNELS + 1];
    uint8_t has_sent;
{% endif %}
    uint32_t index;
} {{ name }}_device;

/* Start device number `index`, as listed in {{ name }}_devices.csv. Returns 0 if there is none such,
 * and the device then stays silent.
{% if learns %}
 * It starts untrained: to go on from the exported training, restore its state instead.
{% endif %}
 */
int {{ name }}_init({{ name }}_device *device, uint32_t index);

/* Yours: wait for `slot`, counted from 0 at the alarm, send the message on the channels of
 * `pattern`, and listen. Return the number of the device that the ACK names, or {{ NAME }}_NO_ACK.
 * If it names several and this device is among them, return this device's number.
 */
typedef uint32_t (*{{ name }}_exchange)(uint32_t slot, uint16_t pattern);

{% if kind == "planned" %}
/* Send an alarm for up to `slots` slots. Returns 1 only if this device's own ACK came.
 * Every device has had its turn after {{ NAME }}_SLOTS slots. Allow more, for lost frames.
 */
int {{ name }}_send({{ name }}_device *device, uint32_t slots, {{ name }}_exchange exchange);

/* For a driver that must not block: move `*slot` on to the device's next try, and return the
 * channels for it. Returns 0 if the device never sends.
 */
uint16_t {{ name }}_next(const {{ name }}_device *device, uint32_t *slot);
{% else %}
/* Play one cycle of slots; a `pattern` of 0 only listens. Any device's ACK ends the cycle.
 * Returns 1 only if this device's own ACK came. Otherwise its message has yet to arrive.
 */
int {{ name }}_send({{ name }}_device *device, const float *context, {{ name }}_exchange exchange);
{% endif %}

/* The channels on which to send a pilot symbol when an alarm is sensed; 0 for no pilot. */
uint16_t {{ name }}_pilot(const {{ name }}_device *device);

/* The channels on which to send in `slot`, counted from 0.
{% if listens %}
 * `context` holds the real, then the imaginary part of each channel's broadcast in turn, scaled so
 * that the receiver's noise has a power of 1.
{% else %}
 * `context` is not used, and may be null.
{% endif %}
 */
uint16_t {{ name }}_act({{ name }}_device *device, unsigned slot, const float *context);

/* Call after every act, silent or not, with its pattern and whether an ACK was heard. */
void {{ name }}_learn({{ name }}_device *device, unsigned slot, uint16_t pattern, int ack);
{% if learns %}

/* Write the state as {{ NAME }}_STATE_BYTES bytes, between alarms, to keep across a reboot. */
void {{ name }}_save(const {{ name }}_device *device, uint8_t *bytes);

/* Returns 0, and changes nothing, if the bytes are damaged or were saved under other settings. */
int {{ name }}_restore({{ name }}_device *device, const uint8_t *bytes);
{% endif %}

{% include "ending.h" %}
