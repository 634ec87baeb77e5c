//! What a kept solver has spent, and whether another set-up would have repaid that.

use super::cost::{Effort, Factoring};

/// The verdict on a further solve costs as much as so many iterations.
const VERDICT_ITERATIONS: f64 = 1.0;
/// A refresh costs this share of a set-up.
const REFRESH_SHARE: f64 = 0.5;
/// The rest of a set-up costs as much as so many iterations.
const REBUILD_ITERATIONS: f64 = 12.0;

#[derive(Default)]
pub(super) struct Ledger {
    /// What factors would have saved so far, had they been at hand.
    saving: f64,
    /// Those of the last solve.
    iterations: Option<f64>,
    /// The fewest iterations that a digit has taken since the set-up was built, and those spent beyond that rate since
    /// it was first refreshed.
    best_rate: Option<f64>,
    excess: f64,
    is_refreshed: bool,
}

impl Ledger {
    fn gain(&self, effort: Effort, factoring: Factoring) -> f64 {
        (self.iterations.unwrap_or(effort.iterations) + VERDICT_ITERATIONS) * effort.iteration - factoring.solve
    }

    /// What factors would have saved by the last of these columns.
    pub fn saving_with(&self, columns: usize, effort: Effort, factoring: Factoring) -> f64 {
        self.saving + columns.saturating_sub(1) as f64 * self.gain(effort, factoring)
    }

    /// Books a call whose hardest column had this history of residuals.
    pub fn book_solves(&mut self, columns: usize, history: &[f64], effort: Effort, factoring: Option<Factoring>) {
        let [first, .., last] = *history else { return };
        let iterations = (history.len() - 1) as f64;
        self.iterations = Some(iterations);
        let gain = factoring.map_or(0.0, |factoring| self.gain(effort, factoring));
        self.saving = (self.saving + columns as f64 * gain).max(0.0);

        // A few iterations say little of the rate.
        let digits = (first / last).log10();
        if (3.0..20.0).contains(&digits) {
            let best = *self.best_rate.get_or_insert(iterations / digits);
            if self.is_refreshed {
                self.excess = (self.excess + columns as f64 * (iterations - 1.2 * best * digits - 1.0)).max(0.0);
            }
        }
    }

    pub fn book_update(&mut self, refreshes: bool, effort: Effort, factoring: Option<Factoring>) {
        let spent = if refreshes { REFRESH_SHARE * effort.setup } else { 0.0 };
        self.saving = (self.saving + spent - factoring.map_or(0.0, |factoring| factoring.factorisation)).max(0.0);
        self.is_refreshed = true;
    }

    /// Whether the iterations that refreshed set-ups have added would have paid for a new one.
    pub fn has_decayed(&self) -> bool {
        self.excess > REBUILD_ITERATIONS
    }

    pub fn book_rebuild(&mut self) {
        *self = Ledger { saving: self.saving, ..Ledger::default() };
    }
}
