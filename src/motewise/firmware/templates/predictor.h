/* Decides when a device reports one quantity. Written by Motewise; C99, integers only.
 *
 *     {{ name }}_init(&device, &{{ name }}_sensor_0);            after every start
 *     if ({{ name }}_sample(&device, round, reading)) {       once a round
 *         {{ name }}_report(&device, bytes);
 *         if (!send(bytes)) {{ name }}_lost(&device);         where the radio acknowledges
 *     }
 */
#ifndef {{ NAME }}_H
#define {{ NAME }}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define {{ NAME }}_QUANTITY {{ label | text }}
/* A reading is the measured value over this, rounded to the nearest whole number. */
#define {{ NAME }}_UNIT {{ own.unit }}
/* A round is (seconds since 1970 - ORIGIN) / STEP, rounded, on the clock of the history. */
#define {{ NAME }}_STEP {{ own.step }}
#define {{ NAME }}_ORIGIN {{ own.origin }}
#define {{ NAME }}_REPORT_BYTES {{ model.REPORT.size }}u
#define {{ NAME }}_SHORT_BYTES {{ model.SHORT_BYTES }}u
#define {{ NAME }}_DEVICES {{ ids | length }}u
#define {{ NAME }}_VECTORS {{ vectors | length }}u

/* One sensor's constants. They stay in flash. */
typedef struct {
    int32_t band;
    uint32_t heartbeat; /* rounds */
    int32_t cycle_step, low, high, cycle[{{ model.KNOTS }}];
} {{ name }}_sensor;

typedef struct {
    const {{ name }}_sensor *sensor;
    uint32_t round;        /* of the last report */
    int32_t value, latest; /* the last report, and the last reading */
    uint16_t band;         /* of the last report; 0 before the first */
    uint16_t wanted;       /* the band from the next report on; a downlink may set it, above 0 */
    int16_t forecast[4];   /* the last report's three slopes and gain */
    int16_t means[{{ model.MEANS }}];
{% if odds %}
    uint32_t earlier_round; /* the report before the last */
    int32_t earlier_value;
    uint16_t earlier_band;
    int16_t earlier_forecast[4];
{% endif %}
} {{ name }}_device;

void {{ name }}_init({{ name }}_device *device, const {{ name }}_sensor *sensor);

/* Takes a round's reading, and says whether to report. Skip the rounds that have no reading. */
int {{ name }}_sample({{ name }}_device *device, uint32_t round, int32_t reading);

/* The last report, for FusionCenter.tell_reports. */
void {{ name }}_report(const {{ name }}_device *device, uint8_t bytes[{{ NAME }}_REPORT_BYTES]);

/* The same report in fewer bytes, which fit US915's slowest rate. The center takes either. */
static inline void {{ name }}_short_report(const {{ name }}_device *device, uint8_t bytes[{{ NAME }}_SHORT_BYTES])
{
    uint8_t whole[{{ NAME }}_REPORT_BYTES];
    {{ name }}_report(device, whole);
    for (unsigned at = 0; at < {{ NAME }}_SHORT_BYTES; at++) bytes[at] = at < 6 ? whole[at] : 0;
    for (unsigned bit = 0; bit < 4 * {{ model.FIELD_BITS }}; bit++) {
        const unsigned k = bit / {{ model.FIELD_BITS }}, field = (unsigned)(device->forecast[k] / (k == 3 ? 1 : {{ model.SLOPE_STEP }}));
        bytes[6 + bit / 8] |= (uint8_t)((field >> bit % {{ model.FIELD_BITS }} & 1) << bit % 8);
    }
}

/* Call this when a report was not acknowledged. The next sample is then reported. */
static inline void {{ name }}_lost({{ name }}_device *device)
{
    device->band = 0;
}

/* In {{ name }}_sensors.c. With -fdata-sections and --gc-sections, a device links only its own. */
{% for id in ids %}
extern const {{ name }}_sensor {{ name }}_sensor_{{ loop.index0 }};
{% endfor %}
extern const {{ name }}_sensor *const {{ name }}_sensors[{{ NAME }}_DEVICES];

/* In {{ name }}_directory.c: the ids, and an id's index, or DEVICES if it is unknown. */
extern const char *const {{ name }}_ids[{{ NAME }}_DEVICES];
uint32_t {{ name }}_find(const char *id);

/* In {{ name }}_selftest.c: how many decisions differ from Python's. */
uint32_t {{ name }}_selftest(void);

#ifdef __cplusplus
}
#endif

#endif
