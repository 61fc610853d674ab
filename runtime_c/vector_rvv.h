/* RISC-V's vector extension. Every instruction works on 16 lanes, so the code runs at any vector length. */
#include <riscv_vector.h>

#define AOT_LANES 16

/* The lanes take four registers of 128 bits, and fewer where the compiler is told that registers are longer. */
#if __riscv_v_min_vlen >= 512
#define AOT_BY_VLEN(at128, at256, at512) at512
#elif __riscv_v_min_vlen >= 256
#define AOT_BY_VLEN(at128, at256, at512) at256
#else
#define AOT_BY_VLEN(at128, at256, at512) at128
#endif

#define AOT_E32(intrinsic) AOT_BY_VLEN(intrinsic##m4, intrinsic##m2, intrinsic##m1)

#define AOT_E16(intrinsic) AOT_BY_VLEN(intrinsic##m2, intrinsic##m1, intrinsic##mf2)

#define AOT_E8(intrinsic) AOT_BY_VLEN(intrinsic##m1, intrinsic##mf2, intrinsic##mf4)

typedef AOT_BY_VLEN(vfloat32m4_t, vfloat32m2_t, vfloat32m1_t) aot_vf;

typedef AOT_BY_VLEN(vint32m4_t, vint32m2_t, vint32m1_t) aot_vi;

typedef AOT_BY_VLEN(vuint32m4_t, vuint32m2_t, vuint32m1_t) aot_vu;

typedef AOT_BY_VLEN(vbool8_t, vbool16_t, vbool32_t) aot_vm;

AOT_INLINE aot_vm aot_vm_and(aot_vm a, aot_vm b) { return __riscv_vmand(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vm_or(aot_vm a, aot_vm b) { return __riscv_vmor(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vm_xor(aot_vm a, aot_vm b) { return __riscv_vmxor(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vm_not(aot_vm a) { return __riscv_vmnot(a, AOT_LANES); }

AOT_INLINE aot_vf aot_vf_splat(float x) { return AOT_E32(__riscv_vfmv_v_f_f32)(x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_load(const float *p) { return AOT_E32(__riscv_vle32_v_f32)(p, AOT_LANES); }
AOT_INLINE void aot_vf_store(float *p, aot_vf x) { __riscv_vse32(p, x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_add(aot_vf a, aot_vf b) { return __riscv_vfadd(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_sub(aot_vf a, aot_vf b) { return __riscv_vfsub(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_mul(aot_vf a, aot_vf b) { return __riscv_vfmul(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_div(aot_vf a, aot_vf b) { return __riscv_vfdiv(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_fma(aot_vf a, aot_vf b, aot_vf sum) { return __riscv_vfmacc(sum, a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_sqrt(aot_vf x) { return __riscv_vfsqrt(x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_neg(aot_vf x) { return __riscv_vfneg(x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_abs(aot_vf x) { return __riscv_vfabs(x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_with_sign(aot_vf size, aot_vf x) { return __riscv_vfsgnj(size, x, AOT_LANES); }
AOT_INLINE aot_vm aot_vf_eq(aot_vf a, aot_vf b) { return __riscv_vmfeq(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vf_lt(aot_vf a, aot_vf b) { return __riscv_vmflt(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vf_le(aot_vf a, aot_vf b) { return __riscv_vmfle(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vf_isnan(aot_vf x) { return __riscv_vmfne(x, x, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_where(aot_vm m, aot_vf a, aot_vf b) { return __riscv_vmerge(b, a, m, AOT_LANES); }
AOT_INLINE aot_vi aot_vf_bits(aot_vf x) { return AOT_E32(__riscv_vreinterpret_i32)(x); }
AOT_INLINE float aot_vf_first(aot_vf x) { return __riscv_vfmv_f(x); }

/* Rounds the magnitude down, as the instruction that rounds towards zero can crash QEMU 7.2. */
AOT_INLINE aot_vi aot_vf_to_int(aot_vf x)
{
    aot_vi size = __riscv_vfcvt_x(aot_vf_abs(x), __RISCV_FRM_RDN, AOT_LANES);
    return __riscv_vneg_mu(__riscv_vmflt(x, 0.0f, AOT_LANES), size, size, AOT_LANES);
}

/* NaN wins, which it does not in `vfmax`. */
AOT_INLINE aot_vf aot_vf_at_least(aot_vf x, aot_vf low) { return aot_vf_where(aot_vf_lt(x, low), low, x); }
AOT_INLINE aot_vf aot_vf_at_most(aot_vf x, aot_vf high) { return aot_vf_where(aot_vf_lt(high, x), high, x); }
AOT_INLINE aot_vf aot_vf_max(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_isnan(b), b, aot_vf_at_least(a, b)); }
AOT_INLINE aot_vf aot_vf_min(aot_vf a, aot_vf b) { return aot_vf_where(aot_vf_isnan(b), b, aot_vf_at_most(a, b)); }
AOT_INLINE aot_vf aot_vf_unless_nan(float result, aot_vf x) { return aot_vf_splat(__riscv_vcpop(aot_vf_isnan(x), AOT_LANES) ? aot_from_bitsf(0x7fc00000u) : result); }

#define AOT_VF_REDUCE(instruction, x, start) __riscv_vfmv_f(__riscv_##instruction(x, __riscv_vfmv_s_f_f32m1(start, AOT_LANES), AOT_LANES))

AOT_INLINE aot_vf aot_vf_add_lanes(aot_vf x) { return aot_vf_splat(AOT_VF_REDUCE(vfredusum, x, -0.0f)); }
AOT_INLINE aot_vf aot_vf_max_lanes(aot_vf x) { return aot_vf_unless_nan(AOT_VF_REDUCE(vfredmax, x, aot_vf_first(x)), x); }
AOT_INLINE aot_vf aot_vf_min_lanes(aot_vf x) { return aot_vf_unless_nan(AOT_VF_REDUCE(vfredmin, x, aot_vf_first(x)), x); }

/* With a scalar operand, which needs no vector register. */
AOT_INLINE aot_vf aot_vf_add_by(aot_vf a, float b) { return __riscv_vfadd(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_sub_by(aot_vf a, float b) { return __riscv_vfsub(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_mul_by(aot_vf a, float b) { return __riscv_vfmul(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_div_by(aot_vf a, float b) { return __riscv_vfdiv(a, b, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_fma_by(aot_vf a, float b, aot_vf sum) { return __riscv_vfmacc(sum, b, a, AOT_LANES); }
AOT_INLINE aot_vf aot_vf_at_least_by(aot_vf x, float low) { return __riscv_vfmerge(x, low, __riscv_vmflt(x, low, AOT_LANES), AOT_LANES); }
AOT_INLINE aot_vf aot_vf_at_most_by(aot_vf x, float high) { return __riscv_vfmerge(x, high, __riscv_vmfgt(x, high, AOT_LANES), AOT_LANES); }
AOT_INLINE aot_vf aot_vf_clamp(aot_vf x, float low, float high) { return aot_vf_at_most_by(aot_vf_at_least_by(x, low), high); }
AOT_INLINE aot_vi aot_vi_add_by(aot_vi a, int32_t b) { return __riscv_vadd(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_sub_by(aot_vi a, int32_t b) { return __riscv_vsub(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mul_by(aot_vi a, int32_t b) { return __riscv_vmul(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mla_by(aot_vi a, int32_t b, aot_vi sum) { return __riscv_vmacc(sum, b, a, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_min_by(aot_vi a, int32_t b) { return __riscv_vmin(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_max_by(aot_vi a, int32_t b) { return __riscv_vmax(a, b, AOT_LANES); }

/* The conversion rounds ties to even and saturates, and so does the addition. */
AOT_INLINE aot_vi aot_vf_nearest(aot_vi zero_point, aot_vf steps)
{
    aot_vf number = __riscv_vfmerge(steps, 0, aot_vf_isnan(steps), AOT_LANES);
    return __riscv_vsadd(__riscv_vfcvt_x(number, AOT_LANES), zero_point, AOT_LANES);
}

AOT_INLINE aot_vi aot_vi_splat(int32_t x) { return AOT_E32(__riscv_vmv_v_x_i32)(x, AOT_LANES); }
AOT_INLINE aot_vu aot_vi_unsigned(aot_vi x) { return AOT_E32(__riscv_vreinterpret_u32)(x); }
AOT_INLINE aot_vi aot_vu_signed(aot_vu x) { return AOT_E32(__riscv_vreinterpret_i32)(x); }
AOT_INLINE aot_vi aot_vi_add(aot_vi a, aot_vi b) { return __riscv_vadd(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_sub(aot_vi a, aot_vi b) { return __riscv_vsub(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mul(aot_vi a, aot_vi b) { return __riscv_vmul(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mla(aot_vi a, aot_vi b, aot_vi sum) { return __riscv_vmacc(sum, a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mulhi(aot_vi a, aot_vi b) { return __riscv_vmulh(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_mulq31(aot_vi a, aot_vi b) { return __riscv_vsmul(a, b, __RISCV_VXRM_RNU, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_min(aot_vi a, aot_vi b) { return __riscv_vmin(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_max(aot_vi a, aot_vi b) { return __riscv_vmax(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_and(aot_vi a, aot_vi b) { return __riscv_vand(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_or(aot_vi a, aot_vi b) { return __riscv_vor(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_xor(aot_vi a, aot_vi b) { return __riscv_vxor(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_shl(aot_vi x, uint8_t n) { return __riscv_vsll(x, n, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_shr(aot_vi x, uint8_t n) { return __riscv_vsra(x, n, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_shr_each(aot_vi x, aot_vi n) { return __riscv_vsra(x, __riscv_vminu(aot_vi_unsigned(n), 31, AOT_LANES), AOT_LANES); }
AOT_INLINE aot_vm aot_vi_eq(aot_vi a, aot_vi b) { return __riscv_vmseq(a, b, AOT_LANES); }
AOT_INLINE aot_vm aot_vi_lt(aot_vi a, aot_vi b) { return __riscv_vmslt(a, b, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_where(aot_vm m, aot_vi a, aot_vi b) { return __riscv_vmerge(b, a, m, AOT_LANES); }
AOT_INLINE aot_vf aot_vi_to_float(aot_vi x) { return __riscv_vfcvt_f(x, AOT_LANES); }
AOT_INLINE aot_vf aot_vi_as_float(aot_vi x) { return AOT_E32(__riscv_vreinterpret_f32)(x); }
AOT_INLINE int32_t aot_vi_first(aot_vi x) { return __riscv_vmv_x(x); }

AOT_INLINE aot_vi aot_vi_shl_each(aot_vi x, aot_vi n)
{
    aot_vu count = aot_vi_unsigned(n);
    return __riscv_vmerge(__riscv_vsll(x, count, AOT_LANES), 0, __riscv_vmsgtu(count, 31, AOT_LANES), AOT_LANES);
}

#define AOT_VI_REDUCE(instruction, x, start) __riscv_vmv_x(__riscv_##instruction(x, __riscv_vmv_s_x_i32m1(start, AOT_LANES), AOT_LANES))

AOT_INLINE aot_vi aot_vi_add_lanes(aot_vi x) { return aot_vi_splat(AOT_VI_REDUCE(vredsum, x, 0)); }
AOT_INLINE aot_vi aot_vi_max_lanes(aot_vi x) { return aot_vi_splat(AOT_VI_REDUCE(vredmax, x, INT32_MIN)); }
AOT_INLINE aot_vi aot_vi_min_lanes(aot_vi x) { return aot_vi_splat(AOT_VI_REDUCE(vredmin, x, INT32_MAX)); }

/* The first n lanes. A load leaves any bits in the others. */
AOT_INLINE aot_vf aot_vf_load_n(const float *p, int n) { return AOT_E32(__riscv_vle32_v_f32)(p, (size_t)n); }
AOT_INLINE aot_vi aot_vi_load_n(const int32_t *p, int n) { return AOT_E32(__riscv_vle32_v_i32)(p, (size_t)n); }
AOT_INLINE aot_vi aot_vi_load_i16_n(const int16_t *p, int n) { return __riscv_vsext_vf2(AOT_E16(__riscv_vle16_v_i16)(p, (size_t)n), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_i8_n(const int8_t *p, int n) { return __riscv_vsext_vf4(AOT_E8(__riscv_vle8_v_i8)(p, (size_t)n), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_u16_n(const uint16_t *p, int n) { return aot_vu_signed(__riscv_vzext_vf2(AOT_E16(__riscv_vle16_v_u16)(p, (size_t)n), AOT_LANES)); }
AOT_INLINE aot_vi aot_vi_load_u8_n(const uint8_t *p, int n) { return aot_vu_signed(__riscv_vzext_vf4(AOT_E8(__riscv_vle8_v_u8)(p, (size_t)n), AOT_LANES)); }
AOT_INLINE void aot_vf_store_n(float *p, aot_vf x, int n) { __riscv_vse32(p, x, (size_t)n); }
AOT_INLINE void aot_vi_store_n(int32_t *p, aot_vi x, int n) { __riscv_vse32(p, x, (size_t)n); }
AOT_INLINE void aot_vi_store_i16_n(int16_t *p, aot_vi x, int n) { __riscv_vse16(p, AOT_NARROWED(x), (size_t)n); }
AOT_INLINE void aot_vi_store_i8_n(int8_t *p, aot_vi x, int n) { __riscv_vse8(p, AOT_NARROWED(AOT_NARROWED(x)), (size_t)n); }

/* The low half of each lane. */
#define AOT_NARROWED(x) __riscv_vncvt_x(x, AOT_LANES)

AOT_INLINE aot_vi aot_vi_load(const int32_t *p) { return aot_vi_load_n(p, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_i16(const int16_t *p) { return aot_vi_load_i16_n(p, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_i8(const int8_t *p) { return aot_vi_load_i8_n(p, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_u16(const uint16_t *p) { return aot_vi_load_u16_n(p, AOT_LANES); }
AOT_INLINE aot_vi aot_vi_load_u8(const uint8_t *p) { return aot_vi_load_u8_n(p, AOT_LANES); }
AOT_INLINE void aot_vi_store(int32_t *p, aot_vi x) { aot_vi_store_n(p, x, AOT_LANES); }
AOT_INLINE void aot_vi_store_i16(int16_t *p, aot_vi x) { aot_vi_store_i16_n(p, x, AOT_LANES); }
AOT_INLINE void aot_vi_store_i8(int8_t *p, aot_vi x) { aot_vi_store_i8_n(p, x, AOT_LANES); }

AOT_INLINE aot_vf aot_vf_gather(const float *p, ptrdiff_t step, int n) { return AOT_E32(__riscv_vlse32_v_f32)(p, 4 * step, (size_t)n); }
AOT_INLINE aot_vi aot_vi_gather(const int32_t *p, ptrdiff_t step, int n) { return AOT_E32(__riscv_vlse32_v_i32)(p, 4 * step, (size_t)n); }
AOT_INLINE aot_vi aot_vi_gather_i16(const int16_t *p, ptrdiff_t step, int n) { return __riscv_vsext_vf2(AOT_E16(__riscv_vlse16_v_i16)(p, 2 * step, (size_t)n), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_gather_i8(const int8_t *p, ptrdiff_t step, int n) { return __riscv_vsext_vf4(AOT_E8(__riscv_vlse8_v_i8)(p, step, (size_t)n), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_gather_u8(const uint8_t *p, ptrdiff_t step, int n) { return aot_vu_signed(__riscv_vzext_vf4(AOT_E8(__riscv_vlse8_v_u8)(p, step, (size_t)n), AOT_LANES)); }
AOT_INLINE void aot_vf_scatter(float *p, aot_vf x, ptrdiff_t step, int n) { __riscv_vsse32(p, 4 * step, x, (size_t)n); }
AOT_INLINE void aot_vi_scatter(int32_t *p, aot_vi x, ptrdiff_t step, int n) { __riscv_vsse32(p, 4 * step, x, (size_t)n); }
AOT_INLINE void aot_vi_scatter_i16(int16_t *p, aot_vi x, ptrdiff_t step, int n) { __riscv_vsse16(p, 2 * step, AOT_NARROWED(x), (size_t)n); }
AOT_INLINE void aot_vi_scatter_i8(int8_t *p, aot_vi x, ptrdiff_t step, int n) { __riscv_vsse8(p, step, AOT_NARROWED(AOT_NARROWED(x)), (size_t)n); }

#define AOT_ENTRIES(load, table, x, shift) __riscv_##load(table, aot_vi_unsigned(aot_vi_shl(x, shift)), AOT_LANES)

AOT_INLINE aot_vi aot_vi_lookup(const int32_t *table, aot_vi x) { return AOT_ENTRIES(vluxei32, table, x, 2); }
AOT_INLINE aot_vi aot_vi_lookup_i16(const int16_t *table, aot_vi x) { return __riscv_vsext_vf2(AOT_ENTRIES(vluxei32, table, x, 1), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_lookup_i8(const int8_t *table, aot_vi x) { return __riscv_vsext_vf4(AOT_ENTRIES(vluxei32, table, x, 0), AOT_LANES); }
AOT_INLINE aot_vi aot_vi_lookup_u16(const uint16_t *table, aot_vi x) { return aot_vu_signed(__riscv_vzext_vf2(AOT_ENTRIES(vluxei32, table, x, 1), AOT_LANES)); }
AOT_INLINE aot_vi aot_vi_lookup_u8(const uint8_t *table, aot_vi x) { return aot_vu_signed(__riscv_vzext_vf4(AOT_ENTRIES(vluxei32, table, x, 0), AOT_LANES)); }
