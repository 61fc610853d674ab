/* Hints for the loops that stand for vectors in plain C. Compilers that do not know them get none. */

/* With vectors of four, gcc would keep a loop of two trips, and its sums in memory. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__) && (defined(__SSE2__) || defined(__ARM_NEON))
#define AOT_LANE_LOOP _Pragma("GCC unroll 2")
#else
#define AOT_LANE_LOOP
#endif

/* clang would take only as many products at a time as a vector has sums. It warns where it cannot comply. */
#if defined(__clang__) && defined(__SSE2__) && defined(__OPTIMIZE__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define AOT_DOT_LOOP _Pragma("clang loop vectorize_width(16) interleave_count(1)")
#else
#define AOT_DOT_LOOP
#endif
