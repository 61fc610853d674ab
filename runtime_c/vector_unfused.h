/* For vectors whose multiply-add rounds twice. */

/* x - n ln 2. The first part of ln 2 is so short that its product with a whole n is exact. */
AOT_INLINE aot_vf aot_vf_minus_ln2(aot_vf x, aot_vf n)
{
    return aot_vf_fma(n, aot_vf_splat(-1.4286068e-06f), aot_vf_fma(n, aot_vf_splat(-0.69314575f), x));
}
