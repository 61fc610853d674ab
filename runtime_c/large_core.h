/* Hints for a core with caches, as gcc and clang spell them. */
#include <stdint.h>

/* Into level 2. Any address will do. */
AOT_INLINE void aot_prefetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

/* The same pointer, of which the compiler knows nothing. */
AOT_INLINE const void *aot_hidden(const void *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}
