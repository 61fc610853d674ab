/* Hints for a core with caches. */
#include <stdint.h>

/* Into the level 2 cache. No address faults. */
AOT_INLINE void aot_prefetch(uintptr_t address)
{
#ifdef __GNUC__
    __builtin_prefetch((const void *)address, 0, 2);
#else
    (void)address;
#endif
}

/* The same pointer, which the compiler can no longer relate to others. */
AOT_INLINE const void *aot_pointer_barrier(const void *pointer)
{
#ifdef __GNUC__
    __asm__("" : "+r"(pointer));
#endif
    return pointer;
}
