/* In {{ name }}_directory.c, which a device does not need. */
extern const char *const {{ name }}_ids[{{ NAME }}_DEVICES];
{% if learns %}
extern const uint8_t {{ name }}_trained[{{ NAME }}_DEVICES][{{ NAME }}_STATE_BYTES];
{% endif %}

/* The number of the device with this UTF-8 id, or {{ NAME }}_DEVICES if there is none. */
uint32_t {{ name }}_find(const char *id);

/* In {{ name }}_selftest.c: how many of its decisions differ from Python's. It should be 0. */
#define {{ NAME }}_VECTORS {{ vectors | length }}u
uint32_t {{ name }}_selftest(void);

#ifdef __cplusplus
}
#endif

#endif
