//! Eight rows at a time with AVX-512 IFMA, which multiplies 52-bit digits.
//!
//! A lane has 12 bits to spare above a digit, so sums of products need no carry chain.

use core::arch::x86_64::*;

use crate::field::machine::Lanes;
use crate::modular::{Modulus, U256};

/// Five digits of each row, low first.
type Digits = [__m512i; 5];

/// A value proves that the CPU has the instructions, which is why each use of one is safe.
pub struct Ifma {
    modulus: Digits,
    inverse: __m512i,
}

/// A function whose body may use the instructions, because it has an [`Ifma`] at hand.
macro_rules! vectorised {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: see `Ifma`.
            unsafe { $body }
        }
    )*};
}

impl Ifma {
    #[target_feature(enable = "avx512ifma")]
    pub fn new(modulus: &Modulus) -> Self {
        let inverse = _mm512_set1_epi64(modulus.negated_inverse() as i64);
        let partial = Self { modulus: [inverse; 5], inverse };
        Self { modulus: partial.splat(modulus.value()), inverse }
    }

    vectorised! {
        fn low_digit(&self, x: __m512i) -> __m512i {
            _mm512_and_si512(x, _mm512_set1_epi64((1 << 52) - 1))
        }

        fn digits_of(&self, limbs: [__m512i; 4]) -> Digits {
            let [a, b, c, d] = limbs;
            [
                self.low_digit(a),
                self.low_digit(_mm512_or_si512(_mm512_srli_epi64::<52>(a), _mm512_slli_epi64::<12>(b))),
                self.low_digit(_mm512_or_si512(_mm512_srli_epi64::<40>(b), _mm512_slli_epi64::<24>(c))),
                self.low_digit(_mm512_or_si512(_mm512_srli_epi64::<28>(c), _mm512_slli_epi64::<36>(d))),
                _mm512_srli_epi64::<16>(d),
            ]
        }

        // Passes on each digit's excess, which may be negative. The last digit takes the sign.
        fn carried(&self, x: Digits) -> Digits {
            let mut x = x;
            unrolled!(i in 0..4 {
                x[i + 1] = _mm512_add_epi64(x[i + 1], _mm512_srai_epi64::<52>(x[i]));
                x[i] = self.low_digit(x[i]);
            });
            x
        }

        fn plus(&self, a: Digits, b: Digits) -> Digits {
            let mut a = a;
            unrolled!(i in 0..5 { a[i] = _mm512_add_epi64(a[i], b[i]); });
            a
        }

        fn minus(&self, a: Digits, b: Digits) -> Digits {
            let mut a = a;
            unrolled!(i in 0..5 { a[i] = _mm512_sub_epi64(a[i], b[i]); });
            a
        }

        fn negative(&self, x: Digits) -> __mmask8 {
            _mm512_cmplt_epi64_mask(x[4], _mm512_setzero_si512())
        }

        fn blend(&self, a: Digits, mask: __mmask8, with: Digits) -> Digits {
            let mut a = a;
            unrolled!(i in 0..5 { a[i] = _mm512_mask_blend_epi64(mask, a[i], with[i]); });
            a
        }

        fn shuffle(&self, a: __m512i, b: __m512i, from: [i64; 8]) -> __m512i {
            _mm512_permutex2var_epi64(a, _mm512_loadu_epi64(from.as_ptr()), b)
        }
    }

    /// The residue of a value from `-modulus` up to `modulus`, given as itself and plus the modulus.
    #[inline(always)]
    fn residue(&self, lower: Digits, higher: Digits) -> Digits {
        let lower = self.carried(lower);
        self.blend(lower, self.negative(lower), self.carried(higher))
    }

    /// Sorts the limbs of four rows into two vectors of two limbs each, or back.
    #[inline(always)]
    fn regroup(&self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        [
            self.shuffle(a, b, [0, 4, 8, 12, 1, 5, 9, 13]),
            self.shuffle(a, b, [2, 6, 10, 14, 3, 7, 11, 15]),
        ]
    }

    /// The low halves of both vectors, then the high halves.
    #[inline(always)]
    fn trade_halves(&self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        [
            self.shuffle(a, b, [0, 1, 2, 3, 8, 9, 10, 11]),
            self.shuffle(a, b, [4, 5, 6, 7, 12, 13, 14, 15]),
        ]
    }
}

impl Lanes for Ifma {
    type Value = Digits;
    const WIDTH: u32 = 8;

    vectorised! {
        fn splat(&self, value: U256) -> Digits {
            let mut limbs = [_mm512_setzero_si512(); 4];
            unrolled!(i in 0..4 { limbs[i] = _mm512_set1_epi64(value.limbs()[i] as i64); });
            self.digits_of(limbs)
        }

        // Five rounds divide by 2^260, so `b` is first made 16 times as large.
        fn multiply(&self, a: Digits, b: Digits) -> Digits {
            let zero = _mm512_setzero_si512();
            let mut sum = [zero; 10];
            unrolled!(i in 0..5 {
                let below = if i == 0 { zero } else { _mm512_srli_epi64::<48>(b[i.max(1) - 1]) };
                let factor = _mm512_or_si512(_mm512_slli_epi64::<4>(b[i]), below);
                unrolled!(j in 0..5 {
                    sum[i + j] = _mm512_madd52lo_epu64(sum[i + j], a[j], factor);
                    sum[i + j + 1] = _mm512_madd52hi_epu64(sum[i + j + 1], a[j], factor);
                });
            });
            unrolled!(i in 0..5 {
                let clearing = _mm512_madd52lo_epu64(zero, sum[i], self.inverse);
                unrolled!(j in 0..5 {
                    sum[i + j] = _mm512_madd52lo_epu64(sum[i + j], self.modulus[j], clearing);
                    sum[i + j + 1] = _mm512_madd52hi_epu64(sum[i + j + 1], self.modulus[j], clearing);
                });
                sum[i + 1] = _mm512_add_epi64(sum[i + 1], _mm512_srli_epi64::<52>(sum[i]));
            });
            let high = [sum[5], sum[6], sum[7], sum[8], sum[9]];
            self.residue(self.minus(high, self.modulus), high)
        }

        fn zeros(&self, a: Digits) -> u32 {
            let mut any = a[0];
            unrolled!(i in 1..5 { any = _mm512_or_si512(any, a[i]); });
            _mm512_testn_epi64_mask(any, any).into()
        }
    }

    #[inline(always)]
    fn add(&self, a: Digits, b: Digits) -> Digits {
        let sum = self.plus(a, b);
        self.residue(self.minus(sum, self.modulus), sum)
    }

    #[inline(always)]
    fn subtract(&self, a: Digits, b: Digits) -> Digits {
        let difference = self.minus(a, b);
        self.residue(difference, self.plus(difference, self.modulus))
    }

    #[inline(always)]
    fn too_large(&self, a: Digits) -> u32 {
        (!self.negative(self.carried(self.minus(a, self.modulus)))).into()
    }

    #[inline(always)]
    fn replace(&self, a: Digits, mask: u32, with: U256) -> Digits {
        self.blend(a, mask as u8, self.splat(with))
    }

    #[inline(always)]
    unsafe fn load(&self, address: u64) -> Digits {
        // SAFETY: the caller's promise.
        let rows = unsafe { (address as *const [__m512i; 4]).read_unaligned() };
        let (first, second) = (self.regroup(rows[0], rows[1]), self.regroup(rows[2], rows[3]));
        let ([a, b], [c, d]) =
            (self.trade_halves(first[0], second[0]), self.trade_halves(first[1], second[1]));
        self.digits_of([a, b, c, d])
    }

    #[inline(always)]
    unsafe fn store(&self, address: u64, [v, w, x, y, z]: Digits) {
        // SAFETY: the caller's promise, and see `Ifma`.
        unsafe {
            let low = self.trade_halves(
                _mm512_or_si512(v, _mm512_slli_epi64::<52>(w)),
                _mm512_or_si512(_mm512_srli_epi64::<12>(w), _mm512_slli_epi64::<40>(x)),
            );
            let high = self.trade_halves(
                _mm512_or_si512(_mm512_srli_epi64::<24>(x), _mm512_slli_epi64::<28>(y)),
                _mm512_or_si512(_mm512_srli_epi64::<36>(y), _mm512_slli_epi64::<16>(z)),
            );
            let rows = [self.regroup(low[0], high[0]), self.regroup(low[1], high[1])];
            (address as *mut [[__m512i; 2]; 2]).write_unaligned(rows);
        }
    }
}
