//! The vectors of x86-64: AVX-512 IFMA multiplies digits of 52 bits, and AVX2 those of 29.

use core::arch::asm;
use core::arch::x86_64::*;

use bytemuck::cast;

use super::digits::Vectors;

/// Methods that may use their type's instructions.
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { $body }
        }
    )*};
}

/// [`Vectors::call`]
macro_rules! call {
    ($feature:literal) => {
        #[inline(always)]
        fn call<T>(self, work: impl FnOnce() -> T) -> T {
            #[inline(never)]
            #[target_feature(enable = $feature)]
            fn run<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { run(work) }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Ifma(());

impl Ifma {
    #[target_feature(enable = "avx512ifma")]
    pub fn new() -> Self {
        Self(())
    }

    methods! {
        // Sorts the limbs of four rows into two vectors of two limbs each, or back.
        fn regroup(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
            [
                _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 4, 8, 12, 1, 5, 9, 13), b),
                _mm512_permutex2var_epi64(a, _mm512_setr_epi64(2, 6, 10, 14, 3, 7, 11, 15), b),
            ]
        }
        fn trade_halves(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
            [_mm512_shuffle_i64x2::<0x44>(a, b), _mm512_shuffle_i64x2::<0xee>(a, b)]
        }
    }
}

impl Vectors for Ifma {
    type Vector = __m512i;
    const LANES: u32 = 8;
    const BITS: usize = 52;

    call!("avx512ifma");

    methods! {
        fn splat(self, value: u64) -> __m512i { _mm512_set1_epi64(value as i64) }
        fn add(self, a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi64(a, b) }
        fn sub(self, a: __m512i, b: __m512i) -> __m512i { _mm512_sub_epi64(a, b) }
        fn and(self, a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or(self, a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn left(self, a: __m512i, bits: usize) -> __m512i { _mm512_sllv_epi64(a, self.splat(bits as u64)) }
        fn right(self, a: __m512i, bits: usize) -> __m512i { _mm512_srlv_epi64(a, self.splat(bits as u64)) }
        fn signs(self, a: __m512i) -> u32 { _mm512_cmplt_epi64_mask(a, self.splat(0)).into() }
        fn signs_from(self, mask: u32) -> __m512i { _mm512_maskz_set1_epi64(mask as u8, -1) }
        fn blend(self, a: __m512i, sign: __m512i, with: __m512i) -> __m512i {
            _mm512_mask_blend_epi64(self.signs(sign) as u8, a, with)
        }
        fn multiply_add(self, sum: [__m512i; 2], a: __m512i, b: __m512i) -> [__m512i; 2] {
            [_mm512_madd52lo_epu64(sum[0], a, b), _mm512_madd52hi_epu64(sum[1], a, b)]
        }
    }

    #[inline(always)]
    fn factor(self, a: __m512i) -> __m512i {
        a
    }

    #[inline(always)]
    fn to_limbs(self, [a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
        let ([a, b], [c, d]) = (self.regroup(a, b), self.regroup(c, d));
        let ([a, c], [b, d]) = (self.trade_halves(a, c), self.trade_halves(b, d));
        [a, c, b, d]
    }

    #[inline(always)]
    fn to_rows(self, [a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
        let ([a, b], [c, d]) = (self.trade_halves(a, b), self.trade_halves(c, d));
        let ([a, c], [b, d]) = (self.regroup(a, c), self.regroup(b, d));
        [a, c, b, d]
    }
}

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    #[target_feature(enable = "avx2")]
    pub fn new() -> Self {
        Self(())
    }
}

/// The products of the lanes' low halves. The intrinsic masks its operands, and once the compiler
/// has moved such a mask out of a loop it makes three multiplications of one.
#[inline]
#[target_feature(enable = "avx2")]
fn multiply_halves(a: __m256i, b: __m256i) -> __m256i {
    let product;
    // SAFETY: it only computes.
    unsafe {
        asm!("vpmuludq {}, {}, {}", lateout(ymm_reg) product, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    product
}

impl Vectors for Avx2 {
    type Vector = __m256i;
    const LANES: u32 = 4;
    /// A lane holds the sum of the 18 products that fall on one digit.
    const BITS: usize = 29;

    call!("avx2");

    methods! {
        fn splat(self, value: u64) -> __m256i { _mm256_set1_epi64x(value as i64) }
        fn add(self, a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi64(a, b) }
        fn sub(self, a: __m256i, b: __m256i) -> __m256i { _mm256_sub_epi64(a, b) }
        fn and(self, a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or(self, a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn left(self, a: __m256i, bits: usize) -> __m256i { _mm256_sllv_epi64(a, self.splat(bits as u64)) }
        fn right(self, a: __m256i, bits: usize) -> __m256i { _mm256_srlv_epi64(a, self.splat(bits as u64)) }
        fn signs(self, a: __m256i) -> u32 { _mm256_movemask_pd(cast(a)) as u32 }
        fn signs_from(self, mask: u32) -> __m256i {
            _mm256_sllv_epi64(self.splat(mask.into()), _mm256_setr_epi64x(63, 62, 61, 60))
        }
        fn blend(self, a: __m256i, sign: __m256i, with: __m256i) -> __m256i {
            cast(_mm256_blendv_pd(cast(a), cast(with), cast(sign)))
        }
        fn multiply_add(self, sum: [__m256i; 2], a: __m256i, b: __m256i) -> [__m256i; 2] {
            [self.add(sum[0], multiply_halves(a, b)), sum[1]]
        }
        fn to_limbs(self, rows: [__m256i; 4]) -> [__m256i; 4] {
            let [a, b, c, d] = rows;
            let even = [_mm256_unpacklo_epi64(a, b), _mm256_unpacklo_epi64(c, d)];
            let odd = [_mm256_unpackhi_epi64(a, b), _mm256_unpackhi_epi64(c, d)];
            [
                _mm256_permute2x128_si256::<0x20>(even[0], even[1]),
                _mm256_permute2x128_si256::<0x20>(odd[0], odd[1]),
                _mm256_permute2x128_si256::<0x31>(even[0], even[1]),
                _mm256_permute2x128_si256::<0x31>(odd[0], odd[1]),
            ]
        }
    }

    #[inline(always)]
    fn factor(self, a: __m256i) -> __m256i {
        self.and(a, self.splat((1 << Self::BITS) - 1))
    }

    #[inline(always)]
    fn to_rows(self, limbs: [__m256i; 4]) -> [__m256i; 4] {
        self.to_limbs(limbs)
    }
}
