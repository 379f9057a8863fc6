//! The GPU's scalar multiplication, run on the host against affine doubling and adding.

use gpupool_kernels::curve::{Field, FixedBase, SECP256K1_GENERATOR, SECP256K1_PRIME};
use gpupool_kernels::modular::{Modulus, Montgomery, U256};
use gpupool_kernels::scalar::{Jacobian, ORDER, compress, parse, times, to_affine};

#[test]
fn multiplies_and_parses_at_the_edges_and_at_random() {
    let (field, mut random) = (Modulus::new(SECP256K1_PRIME).unwrap(), fastrand::Rng::with_seed(1));
    let generator = SECP256K1_GENERATOR.map(|value| field.element(value));
    let near = |center: U256| {
        (0..40).map(move |step| center.overflowing_add(step.into()).0.overflowing_sub(20.into()).0)
    };
    let mut scalars: Vec<_> =
        [U256::ZERO, ORDER, U256::from_limbs([0, 0, 1, 0])].into_iter().flat_map(near).collect();
    scalars.extend((0..300).map(|_| U256::from_limbs([(); 4].map(|()| random.u64(..)))));
    let expected = FixedBase::new(field, Montgomery::ZERO, generator).multiply(&scalars);
    for (scalar, expected) in scalars.into_iter().zip(expected) {
        let sum = times(&field, scalar, generator);
        let found = (!sum.z.is_zero())
            .then(|| to_affine(&field, Jacobian { z: field.inverse(sum.z), ..sum }));
        assert_eq!(found, expected, "{scalar:?}");
        assert_eq!(
            parse(&field, &found.map_or([0; 33], |point| compress(&field, point))),
            Some(found)
        );
    }
    let mut off_the_curve = [0; 33];
    (off_the_curve[0], off_the_curve[32]) = (2, 5);
    assert_eq!(parse(&field, &off_the_curve), None);
}
