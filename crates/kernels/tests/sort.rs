//! The CPU's sorts, at every length around the sizes of their networks and strides.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use gpupool_kernels::element::Element;
use gpupool_kernels::sort::cpu::{UNSHARED_KEYS, sort};

fn check<T: Pod + PartialOrd>(element: Element, mut key: impl FnMut() -> T) {
    for len in (0..600).chain([UNSHARED_KEYS, 3 * UNSHARED_KEYS + 1]) {
        let mut keys: Vec<T> = (0..len).map(|_| key()).collect();
        let mut found = keys.clone();
        sort(element, cast_slice(&keys), cast_slice_mut(&mut found), &|| false);
        let is_nan = |key: &T| key.partial_cmp(key).is_none();
        keys.sort_by(|a, b| a.partial_cmp(b).unwrap_or(is_nan(a).cmp(&is_nan(b))));
        assert!(
            cast_slice::<T, u8>(&keys) == cast_slice::<T, u8>(&found),
            "{len} of {}",
            element.name()
        );
    }
}

#[test]
fn agrees_with_a_stable_sort_to_the_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    check(Element::I32, || random.i32(..));
    check(Element::U32, || u32::MAX - random.u32(..3));
    check(Element::U64, || random.u64(..) >> random.u32(..64));
    check(Element::I64, || [i64::MIN, -1, 0, i64::MAX][random.usize(..4)]);
    check(Element::F64, || 1.0 / f64::from(random.i32(-999..999)));
    check(Element::F32, || f32::from_bits(random.u32(1..9) | random.u32(..2) << 31));
    check(Element::F32, || [0.0, -0.0, 1.0f32][random.usize(..3)]);
    let odd = [f64::NAN, -f64::NAN, f64::from_bits(!1), 0.0, -0.0, f64::INFINITY, -1.0];
    check(Element::F64, || random.choice(odd).filter(|_| random.bool()).unwrap_or(random.f64()));
}
