//! Arithmetic in a CPU's plain registers, arranged for a tight loop over rows.

use core::hint::{black_box, select_unpredictable};

use crate::carry::{Chain, Native};
use crate::modular::{Modulus, U256};
use crate::wide;

/// Adds `x * factor` to the first `N` words of `sum`.
#[inline(always)]
fn add_row<const N: usize>(sum: &mut [u64; 6], x: U256, factor: u64) {
    let (products, mut chain) = (x.limbs().map(|it| it.carrying_mul(factor, 0)), Native::default());
    let mut row = [products[0].0, 0, 0, 0, 0, 0];
    for i in 1..5 {
        row[i] = chain.add(products[i - 1].1, products.get(i).map_or(0, |product| product.0));
    }
    let mut chain = Native::default();
    for i in 0..N {
        sum[i] = chain.add(sum[i], row[i]);
    }
}

/// [`Modulus::mul`] with one running sum of `N` words. Its two, which suit a GPU, overflow a CPU's
/// registers. Between rounds the sum is below `a` plus the modulus.
#[inline(always)]
fn product<const N: usize>(modulus: &Modulus, a: U256, b: U256) -> U256 {
    let (prime, mut sum) = (modulus.value(), [0; 6]);
    unrolled!(i in 0..4 {
        add_row::<N>(&mut sum, a, b.limbs()[i]);
        let clearing = sum[0].wrapping_mul(modulus.negated_inverse());
        add_row::<N>(&mut sum, prime, clearing);
        sum = [sum[1], sum[2], sum[3], sum[4], sum[5], 0];
    });
    let low = [sum[0], sum[1], sum[2], sum[3]];
    let (less, negative) = wide::sub::<Native>(low, sum[4], prime.limbs());
    U256::from_limbs([0, 1, 2, 3].map(|i| select_unpredictable(negative, low[i], less[i])))
}

/// `a - b`, which is within the modulus of 0, as a residue. `a` has one more word.
#[inline(always)]
fn residue(modulus: &Modulus, (a, top): ([u64; 4], u64), b: U256) -> U256 {
    let (difference, negative) = wide::sub::<Native>(a, top, b.limbs());
    // In so short a loop the compiler would make a branch of a choice, and mispredict it.
    let mask = black_box(u64::from(negative).wrapping_neg());
    let due = modulus.value().limbs().map(|word| word & mask);
    U256::from_limbs(wide::add::<Native>(difference, due).0)
}

#[inline(always)]
pub fn add(modulus: &Modulus, a: U256, b: U256) -> U256 {
    residue(modulus, wide::add::<Native>(a.limbs(), b.limbs()), modulus.value())
}

#[inline(always)]
pub fn subtract(modulus: &Modulus, a: U256, b: U256) -> U256 {
    residue(modulus, (a.limbs(), 0), b)
}

#[inline(always)]
pub fn multiply(modulus: &Modulus, a: U256, b: U256) -> U256 {
    match modulus.value().bit(255) || a.bit(255) {
        true => product::<6>(modulus, a, b),
        false => product::<5>(modulus, a, b),
    }
}
