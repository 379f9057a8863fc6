//! Arithmetic on 256 bits of words, written once for any [`Chain`].

use bytemuck::Zeroable;

use crate::carry::Chain;

/// `a + b`, and the carry as a word.
#[inline(always)]
pub fn add<C: Chain>(mut a: C::Words, b: C::Words) -> (C::Words, C::Word) {
    let (mut chain, zero) = (C::default(), C::Word::zeroed());
    for i in 0..C::WORDS {
        a[i] = chain.add(a[i], b[i]);
    }
    (a, chain.add(zero, zero))
}

/// `a - b`, where `a` has `top` as one more word, and whether that is negative. `top` is 0 or 1,
/// and if it is 1 the difference must fit.
#[inline(always)]
pub fn sub<C: Chain>(mut a: C::Words, top: C::Word, b: C::Words) -> (C::Words, bool) {
    let (mut chain, zero) = (C::default(), C::Word::zeroed());
    for i in 0..C::WORDS {
        a[i] = chain.sub(a[i], b[i]);
    }
    (a, chain.sub(top, zero) != zero)
}

/// Picks word by word, since a branch on random data would be mispredicted half the time.
#[inline(always)]
fn select<C: Chain>(first: bool, mut a: C::Words, b: C::Words) -> C::Words {
    for i in 0..C::WORDS {
        a[i] = core::hint::select_unpredictable(first, a[i], b[i]);
    }
    a
}

/// The residue of a value below `2p`.
#[inline(always)]
pub(crate) fn reduce_once<C: Chain>((value, top): (C::Words, C::Word), p: C::Words) -> C::Words {
    let (less, negative) = sub::<C>(value, top, p);
    select::<C>(negative, value, less)
}

/// `a + b mod p`, for both below `p`.
#[inline(always)]
pub fn add_mod<C: Chain>(a: C::Words, b: C::Words, p: C::Words) -> C::Words {
    reduce_once::<C>(add::<C>(a, b), p)
}

/// `a - b mod p`, for both below `p`.
#[inline(always)]
pub fn sub_mod<C: Chain>(a: C::Words, b: C::Words, p: C::Words) -> C::Words {
    let (difference, negative) = sub::<C>(a, C::Word::zeroed(), b);
    add::<C>(difference, select::<C>(negative, p, C::Words::zeroed())).0
}

/// Half of a running sum: whole products side by side, and a count of the carries out of them.
#[derive(Clone, Copy)]
pub(crate) struct Half<Words, Word> {
    pub words: Words,
    pub carries: Word,
}

/// Adds `factor` times every second word of `x`, from `first` on. These products do not overlap, so
/// one chain takes them all.
#[inline(always)]
pub(crate) fn accumulate<C: Chain>(
    mut chain: C,
    half: &mut Half<C::Words, C::Word>,
    x: C::Words,
    first: usize,
    factor: C::Word,
) {
    for pair in 0..C::WORDS / 2 {
        let (words, i) = (&mut half.words, 2 * pair);
        [words[i], words[i + 1]] =
            chain.multiply_add(x[first + i], factor, [words[i], words[i + 1]]);
    }
    half.carries = chain.add(half.carries, C::Word::zeroed());
}

/// `a * b / 2^256 mod p`, where `a` or `b` is below `p`, and `p * inverse` is -1 as a word.
///
/// The sum is kept as `stray + even + (odd << one word)`. Each round adds a word's multiple of `a`,
/// then the multiple of `p` that clears the lowest word, and drops that word. The halves thereby
/// trade places, and the second word of `even`, which has lost its partner, becomes `stray`.
#[inline(always)]
pub fn montgomery_product<C: Chain>(
    a: C::Words,
    b: C::Words,
    p: C::Words,
    inverse: C::Word,
) -> C::Words {
    let zero = C::Word::zeroed();
    let empty = Half { words: C::Words::zeroed(), carries: zero };
    let (mut stray, mut even, mut odd) = (zero, empty, empty);
    unrolled!(round in 0..8 {
        if round < C::WORDS {
            let mut chain = C::default();
            if round > 0 {
                even.words[0] = chain.add(even.words[0], stray);
            }
            accumulate(chain, &mut odd, a, 1, b[round]);
            accumulate(C::default(), &mut even, a, 0, b[round]);
            let clearing = C::low_product(even.words[0], inverse);
            accumulate(C::default(), &mut odd, p, 1, clearing);
            accumulate(C::default(), &mut even, p, 0, clearing);

            let mut shifted = empty;
            for i in 2..C::WORDS {
                shifted.words[i - 2] = even.words[i];
            }
            // Either way the carries have the same weight. A GPU would spend a multiplier's turn on
            // pairing them with a zero, and a CPU two more additions on the other way.
            if C::WORDS == 4 {
                shifted.words[C::WORDS - 2] = even.carries;
            } else {
                let mut chain = C::default();
                odd.words[C::WORDS - 1] = chain.add(odd.words[C::WORDS - 1], even.carries);
                odd.carries = chain.add(odd.carries, zero);
            }
            (stray, even, odd) = (even.words[1], odd, shifted);
        }
    });
    let mut chain = C::default();
    for i in 0..C::WORDS {
        even.words[i] = chain.add(even.words[i], if i == 0 { stray } else { odd.words[i - 1] });
    }
    reduce_once::<C>((even.words, chain.add(even.carries, zero)), p)
}
