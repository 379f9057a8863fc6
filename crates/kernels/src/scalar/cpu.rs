//! Multiples on one CPU thread, with a row in each lane of its vectors.

#[cfg(target_arch = "x86_64")]
mod lanes;

use core::array::from_fn;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::coordinates::Coordinates;
use super::jacobian::{Arithmetic, Jacobian};
use super::multiply::{times_forms, times_generator, to_affine};
use super::{Affine, Secp256k1, Table, compress};
use crate::curve::{Field, Point, SECP256K1_GENERATOR, add_all};
use crate::field::cpu::Multiplier;
#[cfg(target_arch = "x86_64")]
use crate::field::cpu::{Level, digits::Vectors, x86};
use crate::modular::U256;

/// A process's first rows do without the table, which takes about as long to make as so many.
const TABLE_ROWS: usize = 128;

/// The generator's multiples.
pub static TABLE: LazyLock<Box<Table>> = LazyLock::new(|| {
    let (curve, [x, y]) = (Arithmetic::<_, 1, false>(&Secp256k1), SECP256K1_GENERATOR);
    let first = Jacobian { x, y, z: U256::ONE };
    let doubled = std::iter::successors(Some(first), |&point| Some(curve.double(point)));
    let bits = all_affine(&doubled.take(256).collect::<Vec<_>>());
    // Each bit of a byte doubles the table, at the cost of one inversion.
    let (mut points, mut scratch) = (vec![None; 32], vec![U256::ZERO; 32 * 256]);
    for bit in 0..8 {
        let len = points.len();
        let addends: Vec<_> = (0..len).map(|index| bits[index % 32 * 8 + bit]).collect();
        points.extend_from_within(..);
        add_all(&Secp256k1, U256::ZERO, &mut points[len..], &addends, &mut scratch);
    }
    let rows = points.as_chunks().0.iter().map(|row: &[_; 32]| row.map(Option::unwrap_or_default));
    rows.collect::<Vec<_>>().try_into().expect("a byte has 256 values")
});

/// The generator times each of `scalars`. They share one inversion.
pub fn multiply_generator(multiplier: Multiplier, scalars: &[U256]) -> Vec<Point<U256>> {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    let is_early = LazyLock::get(&TABLE).is_none()
        && ASKED.fetch_add(scalars.len(), Relaxed) + scalars.len() < TABLE_ROWS;
    let forms = is_early.then(|| compress(SECP256K1_GENERATOR).repeat(scalars.len()));
    multiply(multiplier, scalars, forms.as_deref()).expect("the generator is on the curve")
}

/// Each of `scalars` times its point in `forms`, which are SEC1 forms padded to 33 or 65 bytes. The error is
/// the first row that is not on the curve.
pub fn multiply_points(
    multiplier: Multiplier,
    scalars: &[U256],
    forms: &[u8],
) -> Result<Vec<Point<U256>>, usize> {
    multiply(multiplier, scalars, Some(forms))
}

fn multiply(
    multiplier: Multiplier,
    scalars: &[U256],
    forms: Option<&[u8]>,
) -> Result<Vec<Point<U256>>, usize> {
    let products = match multiplier.0 {
        #[cfg(target_arch = "x86_64")]
        Level::Ifma if scalars.len() > 1 => {
            // SAFETY: the multiplier proves that the CPU has the instructions.
            in_lanes::<_, 8, 5>(unsafe { x86::Ifma::new() }, scalars, forms)
        }
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 if scalars.len() > 3 => {
            // SAFETY: as above.
            in_lanes::<_, 4, 9>(unsafe { x86::Avx2::new() }, scalars, forms)
        }
        _ => in_groups(&Secp256k1, scalars, forms),
    };
    Ok(all_affine(&products?))
}

/// With `W` rows in a vector, whose elements have `N` digits.
#[cfg(target_arch = "x86_64")]
fn in_lanes<V: Vectors, const W: usize, const N: usize>(
    vectors: V,
    scalars: &[U256],
    forms: Option<&[u8]>,
) -> Result<Vec<Jacobian>, usize> {
    vectors.call(
        #[inline(always)]
        || in_groups::<_, W>(&lanes::Folding::<_, N>::new(vectors), scalars, forms),
    )
}

/// The last group is filled up with its last row.
#[inline(always)]
fn in_groups<F: Coordinates<W>, const W: usize>(
    field: &F,
    scalars: &[U256],
    forms: Option<&[u8]>,
) -> Result<Vec<Jacobian>, usize> {
    let mut products = Vec::with_capacity(scalars.len());
    for first in (0..scalars.len()).step_by(W) {
        let rows: [usize; W] = from_fn(|lane| (first + lane).min(scalars.len() - 1));
        let group = rows.map(|row| scalars[row]);
        let (product, refused) = match forms {
            None => (times_generator(field, &TABLE, &group), 0),
            Some(forms) => {
                let width = forms.len() / scalars.len();
                times_forms(field, &group, &rows.map(|row| &forms[row * width..][..width]))
            }
        };
        if refused != 0 {
            return Err(first + refused.trailing_zeros() as usize);
        }
        let (x, y, z) = (field.store(product.x), field.store(product.y), field.store(product.z));
        let lanes = 0..W.min(scalars.len() - first);
        products.extend(lanes.map(|lane| Jacobian { x: x[lane], y: y[lane], z: z[lane] }));
    }
    Ok(products)
}

fn all_affine(points: &[Jacobian]) -> Vec<Option<Affine>> {
    let mut inverses: Vec<_> = points.iter().map(|point| point.z).collect();
    Secp256k1.invert_all(&mut inverses, &mut vec![U256::ZERO; points.len()]);
    points
        .iter()
        .zip(inverses)
        .map(|(point, inverse)| to_affine([point.x, point.y], inverse))
        .collect()
}
