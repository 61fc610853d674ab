/* What MODEL_STEP_TAP calls in a build for `aotc verify`. */
#include <stddef.h>

#ifdef __cplusplus
extern "C"
#endif
void aotc_tap(int step, const void *bytes, size_t size);
