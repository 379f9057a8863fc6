//! Between 256-bit values and the big integers that judge them.

use gpupool_kernels::modular::U256;
use num_bigint::BigUint;

pub fn big(value: U256) -> BigUint {
    BigUint::from_bytes_le(&value.to_le_bytes())
}

pub fn narrow(value: &BigUint) -> U256 {
    U256::from_limbs(std::array::from_fn(|i| value.iter_u64_digits().nth(i).unwrap_or(0)))
}
