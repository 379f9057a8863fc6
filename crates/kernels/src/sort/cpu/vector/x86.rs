//! The quicksort's instructions in AVX-512 and in AVX2.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast;

use super::Vectors;
use crate::sort::Bits;

#[derive(Clone, Copy)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && Avx2::detect().is_some()).then_some(Self(()))
    }

    #[target_feature(enable = "avx512f,bmi2,popcnt")]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let counts = is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("popcnt");
        (is_x86_feature_detected!("avx2") && counts).then_some(Self(()))
    }

    #[target_feature(enable = "avx2,bmi2,popcnt")]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

/// Methods that may use their type's instructions.
macro_rules! methods {
    ($($($word:ident)+ $(<$generic:ident>)? ($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe, reason = "some only call safe functions")]
        $($word)+ $(<$generic>)? ($($parameters)*) $(-> $result)? {
            // SAFETY: `self` proves that the CPU has the instructions, and the caller answers for pointers.
            unsafe { $body }
        }
    )*};
}

/// The mask of the first `count` lanes.
#[inline(always)]
fn first(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

macro_rules! avx512 {
    ($type:ty: $below:ident, $min:ident, $max:ident, $blend:ident, $permute:ident, $compress:ident, $load:ident, $store:ident) => {
        impl Vectors<$type> for Avx512 {
            type Vector = __m512i;
            const LANES: usize = 64 / size_of::<$type>();

            methods! {
                fn enable<T>(self, work: impl FnOnce() -> T) -> T { Self::call(work) }
                fn splat(self, number: $type) -> __m512i { cast([number; 64 / size_of::<$type>()]) }
                fn below(self, a: __m512i, b: __m512i) -> u16 { $below(a, b).into() }
                fn choose(self, a: __m512i, b: __m512i, mask: u16) -> __m512i { $max($min(a, b), mask as _, a, b) }
                fn blend(self, a: __m512i, b: __m512i, mask: u16) -> __m512i { $blend(mask as _, a, b) }
                fn swap(self, vector: __m512i, bits: usize) -> __m512i {
                    $permute(cast::<[$type; 64 / size_of::<$type>()], _>(from_fn(|lane| (lane ^ bits) as $type)), vector)
                }
                unsafe fn load(self, from: *const $type, count: usize) -> __m512i {
                    $load(_mm512_set1_epi32(-1), first(count.min(16)) as _, from.cast())
                }
                unsafe fn store(self, to: *mut $type, count: usize, vector: __m512i) {
                    $store(to.cast(), first(count.min(16)) as _, vector)
                }
                unsafe fn part(self, room: Range<*mut $type>, count: usize, vector: __m512i, mask: u16) {
                    let (low, high) = (mask.count_ones() as usize, count - mask.count_ones() as usize);
                    $store(room.start.cast(), first(low) as _, $compress(vector, mask as _, vector));
                    $store(room.end.sub(high).cast(), first(high) as _, $compress(vector, !mask as _, vector));
                }
            }
        }
    };
}

/// For each mask, the 32-bit words in the order that [`Vectors::part`] wants: the mask's lanes, and then
/// the others backwards, which leaves any that are past the count in the middle.
const fn partings<const MASKS: usize>() -> [[u32; 8]; MASKS] {
    let (mut orders, words, mut mask) = ([[0; 8]; MASKS], 8 / MASKS.ilog2() as usize, 0);
    while mask < MASKS {
        let (mut low, mut high, mut word) = (0, 8, 0);
        while word < 8 {
            let is_low = mask >> (word / words) & 1 == 1;
            if word % words == 0 {
                (low, high) = if is_low { (low + words, high) } else { (low, high - words) };
            }
            orders[mask][if is_low { low - words } else { high } + word % words] = word as u32;
            word += 1;
        }
        mask += 1;
    }
    orders
}

/// AVX2 compares only signed numbers, so a vector holds each with its top bit flipped.
macro_rules! avx2 {
    ($type:ty, $lanes:literal: $above:ident, $signs:ident, $extremes:ident) => {
        impl Vectors<$type> for Avx2 {
            type Vector = __m256i;
            const LANES: usize = $lanes;

            methods! {
                fn enable<T>(self, work: impl FnOnce() -> T) -> T { Self::call(work) }
                fn splat(self, number: $type) -> __m256i { cast([number ^ <$type>::SIGN; $lanes]) }
                fn below(self, a: __m256i, b: __m256i) -> u16 { $signs(cast($above(b, a))) as u16 }
                fn choose(self, a: __m256i, b: __m256i, mask: u16) -> __m256i {
                    let (lesser, greater) = $extremes(a, b);
                    Vectors::<$type>::blend(self, lesser, greater, mask)
                }
                fn blend(self, a: __m256i, b: __m256i, mask: u16) -> __m256i {
                    let chosen: [$type; $lanes] = from_fn(|lane| <$type>::from(mask >> lane & 1).wrapping_neg());
                    _mm256_blendv_epi8(a, b, cast(chosen))
                }
                fn swap(self, vector: __m256i, bits: usize) -> __m256i {
                    let words: [u32; 8] = from_fn(|word| (word ^ (bits * 8 / $lanes)) as u32);
                    _mm256_permutevar8x32_epi32(vector, cast(words))
                }
                unsafe fn load(self, from: *const $type, count: usize) -> __m256i {
                    let numbers = match count {
                        $lanes.. => _mm256_loadu_si256(from.cast()),
                        _ => {
                            let wanted = first_words(count * 8 / $lanes);
                            let others = _mm256_xor_si256(wanted, _mm256_set1_epi32(-1));
                            _mm256_or_si256(_mm256_maskload_epi32(from.cast(), wanted), others)
                        }
                    };
                    _mm256_xor_si256(numbers, self.splat(0 as $type))
                }
                unsafe fn store(self, to: *mut $type, count: usize, vector: __m256i) {
                    let numbers = _mm256_xor_si256(vector, self.splat(0 as $type));
                    match count {
                        0 => {}
                        $lanes.. => _mm256_storeu_si256(to.cast(), numbers),
                        _ => _mm256_maskstore_epi32(to.cast(), first_words(count * 8 / $lanes), numbers),
                    }
                }
                unsafe fn part(self, room: Range<*mut $type>, _count: usize, vector: __m256i, mask: u16) {
                    static ORDERS: [[u32; 8]; 1 << $lanes] = partings();
                    let parted = _mm256_permutevar8x32_epi32(vector, cast(ORDERS[usize::from(mask) % ORDERS.len()]));
                    self.store(room.start, $lanes, parted);
                    self.store(room.end.sub($lanes), $lanes, parted);
                }
            }
        }
    };
}

/// Ones in the first `count` words.
#[target_feature(enable = "avx2")]
#[inline]
fn first_words(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

#[target_feature(enable = "avx2")]
#[inline]
fn extremes_32(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b))
}

#[target_feature(enable = "avx2")]
#[inline]
fn extremes_64(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    let is_above = _mm256_cmpgt_epi64(a, b);
    (_mm256_blendv_epi8(a, b, is_above), _mm256_blendv_epi8(b, a, is_above))
}

avx512!(u32: _mm512_cmplt_epu32_mask, _mm512_min_epu32, _mm512_mask_max_epu32, _mm512_mask_blend_epi32,
    _mm512_permutexvar_epi32, _mm512_mask_compress_epi32, _mm512_mask_loadu_epi32, _mm512_mask_storeu_epi32);
avx512!(u64: _mm512_cmplt_epu64_mask, _mm512_min_epu64, _mm512_mask_max_epu64, _mm512_mask_blend_epi64,
    _mm512_permutexvar_epi64, _mm512_mask_compress_epi64, _mm512_mask_loadu_epi64, _mm512_mask_storeu_epi64);
avx2!(u32, 8: _mm256_cmpgt_epi32, _mm256_movemask_ps, extremes_32);
avx2!(u64, 4: _mm256_cmpgt_epi64, _mm256_movemask_pd, extremes_64);
