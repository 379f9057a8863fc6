//! Products modulo secp256k1's prime, for any [`Chain`]. They take half of a Montgomery product's
//! multiplications, and squares a third.

use bytemuck::{Zeroable, cast};

use crate::carry::Chain;
use crate::curve::SECP256K1_PRIME;
use crate::modular::U256;
use crate::wide::{self, Half, accumulate};

/// 2^256 less the prime.
pub(super) const GAP: u64 = (1 << 32) + 977;

/// Room for 512 bits of either width of word.
type Long<C> = [<C as Chain>::Word; 16];

/// `a * b mod p`
#[inline(always)]
pub fn product<C: Chain>(a: C::Words, b: C::Words) -> C::Words {
    fold::<C>(word_products::<C>(a, b, false))
}

/// `a * a mod p`
#[inline(always)]
pub fn square<C: Chain>(a: C::Words) -> C::Words {
    let (mut sum, mut chain) = (word_products::<C>(a, a, true), C::default());
    for word in &mut sum[1..2 * C::WORDS] {
        *word = chain.add(*word, *word);
    }
    let mut chain = C::default();
    for i in 0..C::WORDS {
        [sum[2 * i], sum[2 * i + 1]] = chain.multiply_add(a[i], a[i], [sum[2 * i], sum[2 * i + 1]]);
    }
    fold::<C>(sum)
}

/// The sum of each `a[j] * b[i]` in its place, or of those with `j > i`. Those at even places have one
/// sum and the rest another, so that a word of `b` takes two chains.
#[inline(always)]
fn word_products<C: Chain>(a: C::Words, b: C::Words, above_diagonal: bool) -> Long<C> {
    let zero = C::Word::zeroed();
    let mut sums = [[zero; 16]; 2];
    unrolled!(run in 0..16 {
        let (i, parity) = (run / 2, run % 2);
        let (sum, mut chain) = (&mut sums[(i + parity) % 2], C::default());
        let first = if above_diagonal { i + 1 } else { 0 };
        unrolled!(pair in 0..4 {
            let j = 2 * pair + parity;
            if i < C::WORDS && first <= j && j < C::WORDS {
                [sum[i + j], sum[i + j + 1]] =
                    chain.multiply_add(a[j], b[i], [sum[i + j], sum[i + j + 1]]);
            }
        });
        // A chain that ends on a fresh pair has no carry, and any other has a free word above it.
        if parity == 0 && 0 < i && i < C::WORDS && first + 2 <= C::WORDS {
            sum[i + C::WORDS] = chain.add(zero, zero);
        }
    });
    let ([mut even, odd], mut chain) = (sums, C::default());
    for i in 1..2 * C::WORDS {
        even[i] = chain.add(even[i], odd[i]);
    }
    even
}

/// The residue of 512 bits, whose upper half counts [`GAP`] times. Where a word has 32 bits, the gap's
/// second word is 1, and so a shift.
#[inline(always)]
fn fold<C: Chain>(long: Long<C>) -> C::Words {
    let (zero, narrow) = (C::Word::zeroed(), C::WORDS == 8);
    let gap = cast::<_, C::Words>(U256::from(GAP))[0];
    let [mut low, mut high, mut rest] = [C::Words::zeroed(); 3];
    for i in 0..C::WORDS {
        (low[i], high[i]) = (long[i], long[C::WORDS + i]);
    }
    let mut even = Half { words: low, carries: zero };
    let mut odd = Half { words: if narrow { high } else { rest }, carries: zero };
    accumulate(C::default(), &mut even, high, 0, gap);
    accumulate(C::default(), &mut odd, high, 1, gap);
    let mut chain = C::default();
    for i in 1..C::WORDS {
        even.words[i] = chain.add(even.words[i], odd.words[i - 1]);
    }
    // What is left above 2^256 has 33 bits.
    let top = [chain.add(even.carries, odd.words[C::WORDS - 1]), chain.add(odd.carries, zero)];
    let shifted = if narrow { C::low_product(top[1], gap) } else { zero };
    [rest[0], rest[1]] = C::default().multiply_add(top[0], gap, [zero, shifted]);
    if narrow {
        let mut chain = C::default();
        (rest[1], rest[2]) = (chain.add(rest[1], top[0]), chain.add(top[1], zero));
    }
    let ((sum, carry), prime) =
        (wide::add::<C>(even.words, rest), cast::<_, C::Words>(SECP256K1_PRIME));
    if carry != zero || sum[C::WORDS - 1] == prime[C::WORDS - 1] {
        core::hint::cold_path();
        return wide::reduce_once::<C>((sum, carry), prime);
    }
    sum
}
