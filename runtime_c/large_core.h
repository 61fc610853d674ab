/* Hints for a core with caches. */
#include <stdint.h>

/* Into level 2. Any address will do. */
AOT_INLINE void aot_prefetch(uintptr_t address)
{
#ifdef __GNUC__
    __builtin_prefetch((const void *)address, 0, 2);
#else
    (void)address;
#endif
}

/* The same pointer, of which the compiler knows nothing. */
AOT_INLINE const void *aot_hidden(const void *pointer)
{
#ifdef __GNUC__
    __asm__("" : "+r"(pointer));
#endif
    return pointer;
}
