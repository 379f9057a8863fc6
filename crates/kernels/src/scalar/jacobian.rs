//! Sums of points of y^2 = x^3 + b that need no inversion.

use bytemuck::{Pod, Zeroable};

use crate::curve::Field;
use crate::modular::{Modulus, Montgomery};

/// `[x, y]`
pub type Affine = [Montgomery; 2];

/// The point (x / z^2, y / z^3), or infinity if z is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Jacobian {
    pub x: Montgomery,
    pub y: Montgomery,
    pub z: Montgomery,
}

/// Only a `HOT` one has its products inlined, which is quicker but makes a kernel long.
pub(super) struct Arithmetic<'a, const HOT: bool> {
    field: &'a Modulus,
    /// A copy whose address is never taken, and so stays in registers.
    near: Modulus,
}

impl<'a, const HOT: bool> Arithmetic<'a, HOT> {
    #[inline(always)]
    pub fn new(field: &'a Modulus) -> Self {
        Self { field, near: *field }
    }

    #[inline(always)]
    fn times(&self, a: Montgomery, b: Montgomery) -> Montgomery {
        if HOT { self.near.mul(a, b) } else { self.field.product(a, b) }
    }

    #[inline(always)]
    fn twice(&self, a: Montgomery) -> Montgomery {
        self.near.add(a, a)
    }

    #[inline(always)]
    pub fn negate(&self, a: Montgomery) -> Montgomery {
        self.near.neg(a)
    }

    /// `[x * factor^2, y * factor^3]`
    #[inline(always)]
    pub fn scale(&self, [x, y]: Affine, factor: Montgomery) -> Affine {
        let square = self.times(factor, factor);
        [self.times(x, square), self.times(self.times(y, factor), square)]
    }

    #[inline(always)]
    pub fn double(&self, Jacobian { x, y, z }: Jacobian) -> Jacobian {
        let (field, two_y) = (&self.near, self.twice(y));
        let (z, two_yy) = (self.times(two_y, z), self.times(two_y, y));
        let (four_xyy, xx) = (self.twice(self.times(x, two_yy)), self.times(x, x));
        let slope = field.add(self.twice(xx), xx);
        let x = field.sub(self.times(slope, slope), self.twice(four_xyy));
        let y = field
            .sub(self.times(slope, field.sub(four_xyy, x)), self.twice(self.times(two_yy, two_yy)));
        Jacobian { x, y, z }
    }

    /// The sum, and its z over that of `a` unless `a` is infinite or has the x of `b`.
    #[inline(always)]
    pub fn add(&self, a: Jacobian, b: Affine) -> (Jacobian, Montgomery) {
        let field = &self.near;
        if a.z.is_zero() {
            return (Jacobian { x: b[0], y: b[1], z: field.one() }, a.z);
        }
        let [x, y] = self.scale(b, a.z);
        let (run, rise) = (field.sub(x, a.x), field.sub(y, a.y));
        if run.is_zero() && rise.is_zero() {
            return (tangent(self.field, a), run);
        }
        // Opposite points get a z of 0.
        let (z, square) = (self.times(a.z, run), self.times(run, run));
        let (cube, shifted) = (self.times(square, run), self.times(a.x, square));
        let x = field.sub(field.sub(self.times(rise, rise), cube), self.twice(shifted));
        let y = field.sub(self.times(rise, field.sub(shifted, x)), self.times(a.y, cube));
        (Jacobian { x, y, z }, run)
    }

    /// 1 to 8 times `point`, all over one z. They can be added as if they were affine, since that
    /// only changes b, as long as the sum's z is multiplied by theirs in the end.
    #[inline(always)]
    pub fn multiples(&self, point: Affine) -> ([Affine; 8], Montgomery) {
        let (mut table, mut ratios, mut sum) =
            ([point; 8], [self.near.one(); 8], Jacobian::zeroed());
        for (index, entry) in core::hint::black_box(&mut table[..]).iter_mut().enumerate() {
            (sum, ratios[index]) = self.add(sum, point);
            *entry = [sum.x, sum.y];
        }
        ratios[1] = self.twice(point[1]);
        let mut factor = self.near.one();
        for (entry, &ratio) in
            core::hint::black_box(&mut table[..7]).iter_mut().zip(&ratios[1..]).rev()
        {
            factor = self.times(factor, ratio);
            *entry = self.scale(*entry, factor);
        }
        (table, sum.z)
    }
}

#[cold]
#[inline(never)]
fn tangent(field: &Modulus, point: Jacobian) -> Jacobian {
    Arithmetic::<false>::new(field).double(point)
}
