//! Looks at the iterates of A e = 0, for how much larger each is than its preconditioned residual.

use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Progress;
use crate::methods::krylov::equations::Equations;

/// Multigrid misses only modes that are smooth or local, of which the start has much. If it gets
/// to this depth in so many iterations, there are none.
const MULTIGRID_DEPTH: f64 = 0.01;
const MULTIGRID_ITERATIONS: usize = 6;

struct Sample {
    size: f64,
    /// ‖e‖ / ‖M A e‖
    amplification: f64,
}

pub(super) struct Watcher<T> {
    /// The error at which the probe is done, and at which it is if it gets there quickly.
    pub depth: f64,
    quick_depth: f64,
    /// Whether M A is near the identity if all goes well, so that only trouble needs a sample.
    is_like_inverse: bool,
    pub done: bool,
    /// The error after the first iteration.
    pub first_size: Option<f64>,
    samples: Vec<Sample>,
    /// The method's residual at the last look and at the last sample, and the error then.
    looked_at: f64,
    sampled_at: f64,
    sampled_size: f64,
    /// The error for its residual: at the first look, and the largest so far.
    first_slowness: f64,
    slowness: f64,
    /// The iterate that had it, the present one, and its residual as it is and preconditioned.
    pool: Pool<T>,
}

impl<T: Scalar> Watcher<T> {
    /// For a descent from `start` to this share of it.
    pub fn new(equations: &Equations<T>, start: &Vector<T>, share: f64) -> Result<Self> {
        let size = start.norm_inf()?;
        let is_multigrid = equations.has_multigrid();
        // Removing a null space takes the smooth part of the start with it.
        let is_quick = is_multigrid && equations.null_space.is_none();
        let mut watcher = Watcher {
            depth: size * share,
            quick_depth: size * if is_quick { share.max(MULTIGRID_DEPTH) } else { share },
            is_like_inverse: equations.is_own && (equations.factored || is_multigrid),
            done: false,
            first_size: None,
            samples: Vec::new(),
            looked_at: 1.0,
            sampled_at: 1.0,
            sampled_size: size,
            first_slowness: f64::INFINITY,
            slowness: 0.0,
            pool: Pool::new(start.context(), start.layout()),
        };
        if watcher.is_like_inverse {
            watcher.samples.push(Sample { size, amplification: 1.0 });
        } else {
            watcher.sample_of(equations, start)?;
        }
        watcher.pool.first(1)?[0].copy_from(start)?;
        Ok(watcher)
    }

    /// Takes a sample of the present iterate.
    fn sample(&mut self, equations: &Equations<T>, size: f64) -> Result<()> {
        let [_, e, r, z] = self.pool.take()?;
        equations.apply(e, r)?;
        equations.precondition(r, z)?;
        self.samples.push(Sample { size, amplification: size / z.norm_inf()? });
        Ok(())
    }

    pub fn sample_of(&mut self, equations: &Equations<T>, e: &Vector<T>) -> Result<()> {
        self.pool.first(2)?[1].copy_from(e)?;
        self.sample(equations, e.norm_inf()?)
    }

    pub fn look(&mut self, equations: &Equations<T>, progress: &Progress<T>) -> Result<()> {
        let residual = progress.relative_residual();
        if residual > 0.5 * self.looked_at && !equations.factored {
            return Ok(());
        }
        self.looked_at = residual;
        let [_, e] = self.pool.take()?;
        progress.write_iterate(e)?;
        let size = e.norm_inf()?;
        if self.first_size.is_none() {
            self.first_size = Some(size);
            self.first_slowness = size / residual;
        }
        self.done = size <= if progress.iteration() <= MULTIGRID_ITERATIONS { self.quick_depth } else { self.depth };
        // A sample costs an iteration. It is news only if the error has fallen less than the residual.
        let fall = residual / self.sampled_at;
        let is_news = fall < 0.01 || 3.0 * fall < size / self.sampled_size;
        let went_well = self.done && self.is_like_inverse && progress.iteration() <= MULTIGRID_ITERATIONS;
        if !is_news || size == 0.0 || went_well {
            return Ok(());
        }
        self.sampled_at = residual;
        self.sampled_size = size;
        self.sample(equations, size)?;
        if size / residual > self.slowness {
            self.slowness = size / residual;
            self.pool.first(2)?.swap(0, 1);
        }
        Ok(())
    }

    /// The largest amplification among errors above a size.
    pub fn amplification_above(&self, size: f64) -> f64 {
        let samples = self.samples.iter().filter(|sample| sample.size > size && sample.amplification.is_finite());
        samples.map(|sample| sample.amplification).reduce(f64::max).unwrap_or(1.0)
    }

    pub fn size_of_most_amplified(&self) -> f64 {
        let most = self.samples.iter().max_by(|one, other| one.amplification.total_cmp(&other.amplification));
        most.map_or(0.0, |sample| sample.size)
    }

    /// How many times more the method's residual fell than the error, at most.
    pub fn lag(&self) -> f64 {
        self.slowness / self.first_slowness
    }

    /// The iterate that was richest in slow modes, and two vectors to work in.
    pub fn slowest_and_spares(&mut self) -> Result<&mut [Vector<T>; 3]> {
        self.pool.take()
    }
}
