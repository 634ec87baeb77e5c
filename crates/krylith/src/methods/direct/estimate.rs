//! Low estimates of a factorisation's cost from small samples, so that a matrix far past the limits
//! is refused before it is gathered or ordered.

use super::ball::Ball;
use super::limits::{Cost, Limits};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::comm::layout::MOST_LOCAL_ROWS;
use crate::data::matrix::Matrix;

const SMALLEST_SAMPLE: usize = 512;
const LARGEST_SAMPLE: usize = 1 << 15;
/// The matrix has at least so many times the rows of a sample.
const LARGEST_SHARE: usize = 16;

/// The entries and multiply-adds of one triangular factor, per row.
#[derive(Clone, Copy)]
struct PerRow {
    entries: f64,
    work: f64,
}

impl PerRow {
    fn exceeds(self, other: PerRow) -> bool {
        self.entries > other.entries || self.work > other.work
    }
}

/// Refuses a matrix that its size, or samples of its fill on the ranks, show to cost too much. Collective.
pub(super) fn screen<T: Scalar>(a: &Matrix<T>, limits: Limits) -> Result<()> {
    let ranks = a.context().communicator();
    let rows = a.shape().0;
    if rows > MOST_LOCAL_ROWS {
        let message = format!("{rows} rows are past the direct solver's limit of {MOST_LOCAL_ROWS}");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    let copies = Cost::of_bytes(a.entry_count() * (size_of::<T::Double>() + 4));
    limits.admit(copies, "more than")?;
    if rows / LARGEST_SHARE < SMALLEST_SAMPLE {
        return Ok(());
    }
    let unit = Cost::supernodal::<T>(1.0, 1.0, 0.0);
    let entry_bytes = unit.bytes - if limits.allows_single { unit.single_saving } else { 0.0 };
    let allowed = PerRow {
        entries: (limits.bytes - copies.bytes) / entry_bytes / rows as f64,
        work: limits.flops / unit.flops / rows as f64,
    };
    let found = ranks.agree(a.local().and_then(|local| excessive(a.context().team(), local, rows, allowed)))?;
    let own = found.map_or([0.0; 2], |row| [row.entries, row.work].map(|cost| cost * a.layout().local_len() as f64));
    let [entries, work] = ranks.fold(own, |a: [f64; 2], b| [a[0] + b[0], a[1] + b[1]])?;
    limits.admit(copies + Cost::supernodal::<T>(entries, work, 0.0), "by estimate more than")
}

/// The cost, if samples of a rank's rows show it to be above `allowed`. Three places must agree,
/// since a matrix may be dense in only a part.
fn excessive(team: &Team, local: &Pattern, global_rows: usize, allowed: PerRow) -> Result<Option<PerRow>> {
    let mut lowest = PerRow { entries: f64::INFINITY, work: f64::INFINITY };
    for sixths in [3, 1, 5] {
        let Some(cost) = excessive_near(team, local, local.rows() * sixths / 6, global_rows, allowed)? else {
            return Ok(None);
        };
        lowest = PerRow { entries: lowest.entries.min(cost.entries), work: lowest.work.min(cost.work) };
    }
    Ok(Some(lowest))
}

/// Orders neighbourhoods of a row that grow fourfold. On a plane mesh each step adds a constant to
/// the entries per row and doubles the work; in space it multiplies them by 1.6 and 4. A part of the
/// last step's growth is assumed for the rest of the way.
fn excessive_near(
    team: &Team,
    local: &Pattern,
    origin: usize,
    global_rows: usize,
    allowed: PerRow,
) -> Result<Option<PerRow>> {
    let mut ball = Ball::new(local, origin);
    let mut size = SMALLEST_SAMPLE;
    let mut previous = None::<PerRow>;
    while size <= LARGEST_SAMPLE.min(local.rows()).min(global_rows / LARGEST_SHARE) {
        let elimination = ball.elimination(team, size)?;
        let sample = PerRow { entries: elimination.entries / size as f64, work: elimination.work / size as f64 };
        let steps = (global_rows as f64 / size as f64).log(4.0);
        let low = previous.map_or(sample, |previous| PerRow {
            entries: sample.entries + 0.5 * steps * (sample.entries - previous.entries).max(0.0),
            work: sample.work * (0.6 * sample.work / previous.work).clamp(1.0, 4.0).powf(steps),
        });
        if low.exceeds(allowed) {
            return Ok(Some(low));
        }
        let high = PerRow { entries: sample.entries * steps.exp2(), work: sample.work * (2.0 * steps).exp2() };
        if previous.is_some() && !high.exceeds(allowed) {
            break;
        }
        (size, previous) = (4 * size, Some(sample));
    }
    Ok(None)
}
