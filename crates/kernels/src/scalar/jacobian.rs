//! Sums of points of y^2 = x^3 + b that need no inversion, for several rows at once.

use super::coordinates::Coordinates;
use crate::modular::U256;

/// `[x, y]`
pub type Affine<V = U256> = [V; 2];

/// 1 to 8 times a point.
pub(super) struct Multiples<V> {
    pub x: [V; 8],
    pub y: [V; 8],
    /// The x of lambda times each.
    pub beta_x: [V; 8],
}

/// The point (x / z^2, y / z^3), or infinity if z is 0.
#[derive(Clone, Copy)]
pub(super) struct Jacobian<V = U256> {
    pub x: V,
    pub y: V,
    pub z: V,
}

/// The curve over a field. `HOT` is as for [`Coordinates::mul`].
pub(super) struct Arithmetic<'a, F, const W: usize, const HOT: bool>(pub &'a F);

impl<V: Copy, F: Coordinates<W, Value = V>, const W: usize, const HOT: bool>
    Arithmetic<'_, F, W, HOT>
{
    #[inline(always)]
    fn times(&self, a: V, b: V) -> V {
        self.0.mul::<HOT>(a, b)
    }

    #[inline(always)]
    fn square(&self, a: V) -> V {
        self.0.square::<HOT>(a)
    }

    #[inline(always)]
    fn twice(&self, a: V) -> V {
        self.0.add(a, a)
    }

    #[inline(always)]
    pub fn infinity(&self) -> Jacobian<V> {
        let zero = self.0.splat(U256::ZERO);
        Jacobian { x: zero, y: zero, z: zero }
    }

    #[inline(always)]
    fn lift(&self, [x, y]: Affine<V>) -> Jacobian<V> {
        Jacobian { x, y, z: self.0.splat(U256::ONE) }
    }

    /// `a` in the rows of `mask`, and `b` in the others.
    #[inline(always)]
    fn select(&self, mask: u32, a: Jacobian<V>, b: Jacobian<V>) -> Jacobian<V> {
        let (x, y) = (self.0.select(mask, a.x, b.x), self.0.select(mask, a.y, b.y));
        Jacobian { x, y, z: self.0.select(mask, a.z, b.z) }
    }

    /// `[x * factor^2, y * factor^3]`
    #[inline(always)]
    pub fn scale(&self, [x, y]: Affine<V>, factor: V) -> Affine<V> {
        let square = self.square(factor);
        [self.times(x, square), self.times(self.times(y, factor), square)]
    }

    #[inline(always)]
    pub fn double(&self, Jacobian { x, y, z }: Jacobian<V>) -> Jacobian<V> {
        let (field, yy, xx) = (self.0, self.square(y), self.square(x));
        let (z, two_yy) = (self.twice(self.times(y, z)), self.twice(yy));
        let (four_xyy, slope) = (self.twice(self.times(x, two_yy)), field.add(self.twice(xx), xx));
        let x = field.sub(self.square(slope), self.twice(four_xyy));
        let y =
            field.sub(self.times(slope, field.sub(four_xyy, x)), self.twice(self.square(two_yy)));
        Jacobian { x, y, z }
    }

    /// `a + b` in the rows of `wanted`, and `a` in the others. Where it is wanted, `b` must not be `a`.
    #[inline(always)]
    pub fn add(&self, a: Jacobian<V>, b: Affine<V>, wanted: u32) -> Jacobian<V> {
        let (fresh, mut sum) = (wanted & self.0.zeros(a.z), a);
        if wanted != fresh {
            let chord = self.chord(a, b).0;
            sum = if wanted == F::ALL { chord } else { self.select(wanted, chord, a) };
        }
        if fresh == 0 { sum } else { self.select(fresh, self.lift(b), sum) }
    }

    /// The sum of `a` and another point, and the sum's z over that of `a`.
    #[inline(always)]
    fn chord(&self, a: Jacobian<V>, b: Affine<V>) -> (Jacobian<V>, V) {
        let (field, [x, y]) = (self.0, self.scale(b, a.z));
        let (run, rise) = (field.sub(x, a.x), field.sub(y, a.y));
        let (z, square) = (self.times(a.z, run), self.square(run));
        let (cube, shifted) = (self.times(square, run), self.times(a.x, square));
        let x = field.sub(field.sub(self.square(rise), cube), self.twice(shifted));
        let y = field.sub(self.times(rise, field.sub(shifted, x)), self.times(a.y, cube));
        (Jacobian { x, y, z }, run)
    }

    /// Fills `table` with multiples of `point` over one z, which it returns. They can be added as if
    /// they were affine, since that only changes b, if the sum's z is multiplied by theirs in the end.
    #[inline(always)]
    pub fn multiples(&self, point: Affine<V>, beta: V, table: &mut Multiples<V>) -> V {
        // A length that is known would have the loops unrolled.
        let (field, len) = (self.0, core::hint::black_box(table.x.len()));
        let mut sum = self.double(self.lift(point));
        // Until the second loop, `beta_x` has the next entry's z over each one's own.
        (table.x[0], table.y[0], table.beta_x[0]) = (point[0], point[1], sum.z);
        for index in 1..len {
            (table.x[index], table.y[index], table.beta_x[index]) =
                (sum.x, sum.y, field.splat(U256::ONE));
            if index + 1 < len {
                (sum, table.beta_x[index]) = self.chord(sum, point);
            }
        }
        let mut factor = field.splat(U256::ONE);
        for index in (0..len).rev() {
            factor = self.times(factor, table.beta_x[index]);
            let [x, y] = self.scale([table.x[index], table.y[index]], factor);
            (table.x[index], table.y[index], table.beta_x[index]) = (x, y, self.times(x, beta));
        }
        sum.z
    }
}
