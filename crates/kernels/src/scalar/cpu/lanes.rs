//! secp256k1's field in the lanes of a CPU's vectors.
//!
//! An element's digits have no excess, and its value is at most a hundredth over 2^256. Only a result, or a test
//! for 0, has to be compared with the prime.

use std::sync::LazyLock;

use crate::curve::SECP256K1_PRIME;
use crate::field::cpu::digits::{Digits, Vectors, digits};
use crate::field::machine::Lanes;
use crate::modular::{Modulus, U256};
use crate::scalar::coordinates::{Coordinates, mask};
use crate::scalar::product::GAP;

static MODULUS: LazyLock<Modulus> =
    LazyLock::new(|| Modulus::new(SECP256K1_PRIME).expect("the prime is odd"));

/// Elements of `N` digits.
pub struct Folding<V: Vectors, const N: usize> {
    vectors: V,
    digits: Digits<V, N>,
}

type Value<V, const N: usize> = [<V as Vectors>::Vector; N];

impl<V: Vectors, const N: usize> Folding<V, N> {
    /// The last digit's bits below 2^256.
    const TOP_BITS: usize = 256 - (N - 1) * V::BITS;
    /// The digit after the last counts so many times.
    const WEIGHT: u64 = GAP << (V::BITS - Self::TOP_BITS);

    #[inline(always)]
    pub fn new(vectors: V) -> Self {
        Self { vectors, digits: Digits::new(vectors, &MODULUS) }
    }

    /// Inlines `work` if it is `HOT`, and otherwise calls it. A debug build always calls, since there
    /// inlined operations share no stack, and together overflow a thread's.
    #[inline(always)]
    fn run<const HOT: bool, T>(&self, work: impl FnOnce() -> T) -> T {
        if HOT && !cfg!(debug_assertions) { work() } else { self.vectors.call(work) }
    }

    /// The element for digits that have excess.
    #[inline(always)]
    fn trim(&self, mut x: Value<V, N>) -> Value<V, N> {
        let (v, over) = (self.vectors, self.vectors.right(x[N - 1], Self::TOP_BITS));
        x[N - 1] = v.and(x[N - 1], v.splat((1 << Self::TOP_BITS) - 1));
        x[0] = v.multiply_add([x[0]; 2], over, v.splat(GAP % (1 << 32)))[0];
        x[32 / V::BITS] = v.add(x[32 / V::BITS], v.left(over, 32 % V::BITS));
        self.digits.carried(x)
    }

    /// Adds a digit that lies `N` places above `sum[0]`.
    #[inline(always)]
    fn fold_digit(&self, sum: [V::Vector; 2], digit: V::Vector) -> [V::Vector; 2] {
        let v = self.vectors;
        let [low, high] = v.multiply_add(sum, digit, v.splat(Self::WEIGHT % (1 << V::BITS)));
        match Self::WEIGHT >> V::BITS {
            0 => [low, high],
            second => [low, v.add(high, v.left(digit, second.ilog2() as usize))],
        }
    }

    /// The element for the columns of a product.
    #[inline(always)]
    fn fold(&self, columns: [Value<V, N>; 2]) -> Value<V, N> {
        let (v, [mut low, mut high]) = (self.vectors, columns);
        // Without this, carries from the lower half would leave too much in its last digit.
        low[N - 1] = v.add(low[N - 1], v.right(low[N - 2], V::BITS));
        high[0] = v.add(high[0], v.right(low[N - 1], V::BITS));
        (low[N - 2], low[N - 1]) =
            (self.digits.low_digit(low[N - 2]), self.digits.low_digit(low[N - 1]));
        let (high, mut folded) = (self.digits.carried(high), [low, [v.splat(0); N]]);
        let sum = folded.as_flattened_mut();
        digits!(i { [sum[i], sum[i + 1]] = self.fold_digit([sum[i], sum[i + 1]], high[i]); });
        // The last digit has spilled over the top again.
        [sum[0], sum[1]] = self.fold_digit([sum[0], sum[1]], sum[N]);
        self.trim(folded[0])
    }

    #[inline(always)]
    fn product(&self, a: &Value<V, N>, b: &Value<V, N>) -> Value<V, N> {
        let mut columns = [[self.vectors.splat(0); N]; 2];
        let sum = columns.as_flattened_mut();
        digits!(i {
            digits!(j {
                [sum[i + j], sum[i + j + 1]] = self.vectors.multiply_add([sum[i + j], sum[i + j + 1]], a[j], b[i]);
            });
        });
        self.fold(columns)
    }

    #[inline(always)]
    fn squared(&self, a: &Value<V, N>) -> Value<V, N> {
        let (v, mut columns) = (self.vectors, [[self.vectors.splat(0); N]; 2]);
        let sum = columns.as_flattened_mut();
        digits!(i {
            digits!(j {
                if j > i {
                    [sum[i + j], sum[i + j + 1]] = v.multiply_add([sum[i + j], sum[i + j + 1]], a[j], a[i]);
                }
            });
        });
        digits!(i {
            let doubled = [v.add(sum[2 * i], sum[2 * i]), v.add(sum[2 * i + 1], sum[2 * i + 1])];
            [sum[2 * i], sum[2 * i + 1]] = v.multiply_add(doubled, a[i], a[i]);
        });
        self.fold(columns)
    }

    /// The residue, which is below the prime.
    #[inline(always)]
    fn residue(&self, a: Value<V, N>) -> Value<V, N> {
        self.run::<true, _>(
            #[inline(always)]
            || self.digits.add(a, self.digits.splat(U256::ZERO)),
        )
    }
}

impl<V: Vectors, const N: usize, const W: usize> Coordinates<W> for Folding<V, N> {
    type Value = Value<V, N>;

    #[inline(always)]
    fn load(&self, values: &[U256; W]) -> Self::Value {
        const { assert!(W == V::LANES as usize) };
        // SAFETY: there is a value for each lane.
        unsafe { self.digits.load(values.as_ptr() as u64) }
    }

    #[inline(always)]
    fn store(&self, a: Self::Value) -> [U256; W] {
        const { assert!(W == V::LANES as usize) };
        let mut values = [U256::ZERO; W];
        // SAFETY: as above.
        unsafe { self.digits.store(values.as_mut_ptr() as u64, self.residue(a)) };
        values
    }

    #[inline(always)]
    fn splat(&self, value: U256) -> Self::Value {
        self.digits.splat(value)
    }

    #[inline(always)]
    fn add(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        self.run::<true, _>(
            #[inline(always)]
            || self.trim(self.digits.plus(a, b)),
        )
    }

    #[inline(always)]
    fn sub(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        let prime = self.digits.splat(SECP256K1_PRIME);
        self.run::<true, _>(
            #[inline(always)]
            || self.trim(self.digits.minus(self.digits.plus(a, self.digits.plus(prime, prime)), b)),
        )
    }

    #[inline(always)]
    fn mul<const HOT: bool>(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        self.run::<HOT, _>(
            #[inline(always)]
            || self.product(&a, &b),
        )
    }

    #[inline(always)]
    fn square<const HOT: bool>(&self, a: Self::Value) -> Self::Value {
        self.run::<HOT, _>(
            #[inline(always)]
            || self.squared(&a),
        )
    }

    #[inline(always)]
    fn zeros(&self, a: Self::Value) -> u32 {
        self.digits.zeros(self.residue(a))
    }

    #[inline(always)]
    fn select(&self, mask: u32, a: Self::Value, b: Self::Value) -> Self::Value {
        self.digits.blend(b, self.vectors.signs_from(mask), a)
    }

    #[inline(always)]
    fn look_up(&self, table: &[Self::Value], indices: &[usize; W]) -> Self::Value {
        let mut found = table[0];
        for (index, &entry) in table.iter().enumerate().skip(1) {
            found = Coordinates::<W>::select(self, mask(indices, |&it| it == index), entry, found);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::cpu::x86::{Avx2, Ifma};
    use crate::scalar::Secp256k1;

    /// Results feed later steps unreduced, from values whose words make long carries.
    #[inline(always)]
    fn walk<F: Coordinates<W>, const W: usize>(field: &F) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut plain = [[U256::ZERO; W]; 4];
        let mut lanes = [field.splat(U256::ZERO); 4];
        for _ in 0..50_000 {
            let ([a, b, to], operation) = ([(); 3].map(|()| random.usize(..4)), random.u8(..5));
            let mut word =
                || [0, 1, u32::MAX, u32::MAX, u32::MAX, random.u32(..)][random.usize(..6)];
            plain[to] = core::array::from_fn(|row| {
                let (a, b) = (plain[a][row], plain[b][row]);
                match operation {
                    0 => Secp256k1.add(a, b),
                    1 => Secp256k1.sub(a, b),
                    2 => Secp256k1.mul::<false>(a, b),
                    3 => Secp256k1.square::<false>(a),
                    _ => MODULUS.reduce(bytemuck::cast([(); 8].map(|()| word()))),
                }
            });
            lanes[to] = match operation {
                0 => field.add(lanes[a], lanes[b]),
                1 => field.sub(lanes[a], lanes[b]),
                2 => field.mul::<false>(lanes[a], lanes[b]),
                3 => field.square::<false>(lanes[a]),
                _ => field.load(&plain[to]),
            };
            assert_eq!(field.store(lanes[to]), plain[to]);
            assert_eq!(field.zeros(lanes[to]), mask(&plain[to], |value| value.is_zero()));
        }
    }

    #[test]
    fn lanes_agree_with_plain_words() {
        // SAFETY: the CPU has the instructions.
        unsafe {
            if is_x86_feature_detected!("avx512ifma") {
                Ifma::new().call(|| walk::<_, 8>(&Folding::<_, 5>::new(Ifma::new())));
            }
            if is_x86_feature_detected!("avx2") {
                Avx2::new().call(|| walk::<_, 4>(&Folding::<_, 9>::new(Avx2::new())));
            }
        }
    }
}
