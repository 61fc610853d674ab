/* Cortex-M3 and later. */
#include <stdint.h>

/* To a signed number of `bits`. In a loop, gcc does not see that one instruction does this. */
#define AOT_SATURATE(x, bits) ((int32_t)__builtin_arm_ssat(x, bits))
