//! Each combinator against its formula, in dense matrices.

use super::*;
use crate::base::dense::Inverter;
use crate::base::scalar::Field;
use crate::testing::{assert_close, bits, on_ranks, uneven, values};
use crate::{Complex, Layout, Op, Operator, Vector};

type C = Complex<f64>;
const N: usize = 24;

#[derive(Clone)]
struct Dense(Vec<C>);

impl Dense {
    fn new(entry: impl Fn(usize, usize) -> C) -> Self {
        Dense((0..N * N).map(|at| entry(at / N, at % N)).collect())
    }

    fn of(a: &Reference<C>) -> Self {
        Dense::new(|i, j| a.0[i].iter().find(|entry| entry.0 == j).map_or(C::ZERO, |entry| entry.1))
    }

    fn at(&self, i: usize, j: usize) -> C {
        self.0[i * N + j]
    }

    fn weighted(&self, weight: impl Fn(usize, usize) -> f64) -> Self {
        Dense::new(|i, j| self.at(i, j) * weight(i, j))
    }

    fn part(&self, is_kept: impl Fn(usize, usize) -> bool) -> Self {
        self.weighted(|i, j| is_kept(i, j).into())
    }

    fn times(&self, other: &Self) -> Self {
        Dense::new(|i, j| (0..N).map(|k| self.at(i, k) * other.at(k, j)).sum())
    }

    fn plus(&self, factor: f64, other: &Self) -> Self {
        Dense::new(|i, j| self.at(i, j) + factor * other.at(i, j))
    }

    /// The inverse of the block of some rows, and zeros around it.
    fn inverse_on(&self, has: impl Fn(usize) -> bool) -> Self {
        let mut padded = Dense::new(|i, j| if has(i) && has(j) { self.at(i, j) } else { f64::from(i == j).into() });
        assert!(Inverter::default().invert(N, &mut padded.0));
        padded.part(|i, j| has(i) && has(j))
    }

    fn inverse(&self) -> Self {
        self.inverse_on(|_| true)
    }

    /// The preconditioner that applies these in turn, each to the residual that is left.
    fn in_turn(&self, stages: &[&Dense]) -> Self {
        let add = |m: Dense, stage: &&Dense| m.plus(1.0, stage).plus(-1.0, &stage.times(self).times(&m));
        stages.iter().fold(Dense::new(|_, _| C::ZERO), add)
    }
}

fn label(row: usize) -> usize {
    row * 5 / 2 % 3
}

/// Compares every form with the formula, after a refresh, and for one column as for several.
#[track_caller]
fn check(context: &Context, pc: &str, formula: impl Fn(&Dense, &Layout) -> Dense) {
    let reference = Reference::<C>::random(N, 5, 11);
    let layout = uneven(context, N, 1, 3);
    let a = reference.spread(context, &layout);
    let labels = layout.owned().map(|row| label(row) as u32).collect();
    let earlier = shifted(&reference, 2.0).spread(context, &layout);
    let builder = Solver::builder(&earlier).options(&options(&format!("method = 'fgmres'; [pc]; {pc}")));
    let mut m = builder.fields(labels).build_preconditioner().unwrap();
    m.refresh(&a).unwrap();
    let expected = formula(&Dense::of(&reference), &layout);
    let whole = [1, 2, 3].map(|seed| values::<C>(N, seed));
    let columns = whole.each_ref().map(|whole| spread(context, &layout, whole));
    let x = Vector::from_columns(&columns).unwrap();
    for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
        let entry = |i: usize, j: usize| match op {
            Op::Plain => expected.at(i, j),
            Op::Transpose => expected.at(j, i),
            Op::Adjoint => expected.at(j, i).conjugate(),
        };
        let mut y = x.zeros_like().unwrap();
        m.apply_op(op, &x, &mut y).unwrap();
        for (k, together) in y.to_columns().unwrap().iter().enumerate() {
            let mut alone = a.zero_vector().unwrap();
            m.apply_op(op, &columns[k], &mut alone).unwrap();
            let product: Vec<C> = (0..N).map(|i| (0..N).map(|j| entry(i, j) * whole[k][j]).sum()).collect();
            assert_close(&collect(&alone), &product, 1e-11);
            assert_eq!(bits(&collect(together)), bits(&collect(&alone)), "{pc}");
        }
    }
}

#[test]
fn ranks_gauss_seidel_and_ssor_sweep_their_own_rows() {
    let triangle = |a: &Dense, layout: &Layout, omega: f64, is_lower: bool| {
        let is_kept = |i, j| layout.owner(i) == layout.owner(j) && (j < i) == is_lower;
        a.weighted(|i, j| if i == j { omega.recip() } else { is_kept(i, j).into() }).inverse()
    };
    on_ranks(|context| {
        check(context, "kind = 'gauss_seidel'", |a, layout| triangle(a, layout, 1.0, true));
        check(context, "kind = 'gauss_seidel'; sor = { omega = 1.3, sweeps = 3 }", |a, layout| {
            a.in_turn(&[&triangle(a, layout, 1.3, true); 3])
        });
        check(context, "kind = 'ssor'; sor.omega = 0.7", |a, layout| {
            let own = a.part(|i, j| layout.owner(i) == layout.owner(j));
            own.in_turn(&[&triangle(a, layout, 0.7, true), &triangle(a, layout, 0.7, false)])
        });
    });
}

#[test]
fn ranks_stages_and_splits_follow_their_formulas() {
    let field = |a: &Dense, labels: &[usize]| a.inverse_on(|row| labels.contains(&label(row)));
    let jacobi = |a: &Dense| a.part(|i, j| i == j).inverse();
    let split = |combination: &str| {
        format!("kind = 'split'; split = {{ combination = '{combination}', solvers = ['direct', 'direct', 'direct'] }}")
    };
    on_ranks(|context| {
        check(context, &split("additive"), |a, _| a.part(|i, j| label(i) == label(j)).inverse());
        check(context, &split("multiplicative"), |a, _| a.part(|i, j| label(i) >= label(j)).inverse());
        check(context, &split("symmetric"), |a, _| {
            let [first, second, third] = [0, 1, 2].map(|label| field(a, &[label]));
            a.in_turn(&[&first, &second, &third, &second, &first])
        });
        check(context, "kind = 'split'; split.solvers = [{ fields = [2, 0], pc = 'direct' }, 'direct']", |a, _| {
            a.in_turn(&[&field(a, &[0, 2]), &field(a, &[1])])
        });
        let pressure_first = "kind = 'stages'; stages.solvers = [{ fields = [1], pc = 'direct' }, 'jacobi']";
        check(context, pressure_first, |a, _| a.in_turn(&[&field(a, &[1]), &jacobi(a)]));
        check(context, &format!("{pressure_first}; stages.combination = 'additive'"), |a, _| {
            field(a, &[1]).plus(1.0, &jacobi(a))
        });
    });
}

/// C − D diag(F)⁻¹ G, for the primary unknowns with this label and the constraints above it.
fn sparse_complement(a: &Dense, primary: usize) -> Dense {
    let inverse = a.part(|i, j| i == j).inverse_on(|row| label(row) == primary);
    a.plus(-1.0, &a.times(&inverse).times(a)).part(|i, j| label(i) > primary && label(j) > primary)
}

#[test]
fn ranks_schur_forms_follow_their_formulas() {
    let schur = |form: &str| {
        format!(
            "kind = 'schur'; schur = {{ form = '{form}', primary = {{ fields = [0], pc = 'direct' }}, complement = 'direct' }}"
        )
    };
    let formula = |a: &Dense, form: &str| {
        let f = a.inverse_on(|row| label(row) == 0);
        let s = sparse_complement(a, 0).inverse_on(|row| label(row) > 0);
        match form {
            "upper" => a.in_turn(&[&s, &f]),
            "lower" => a.in_turn(&[&f, &s]),
            "full" => a.in_turn(&[&f, &s, &f]),
            _ => f.plus(-1.0, &s),
        }
    };
    on_ranks(|context| {
        for form in ["upper", "lower", "full", "diagonal"] {
            check(context, &schur(form), |a, _| formula(a, form));
        }
        let three = "kind = 'split'; split = { combination = 'schur', solvers = ['direct', 'direct', 'direct'] }";
        check(context, three, |a, _| {
            let first = sparse_complement(a, 0);
            let last = sparse_complement(&first, 1).inverse_on(|row| label(row) == 2);
            let rest = first.in_turn(&[&last, &first.inverse_on(|row| label(row) == 1)]);
            a.in_turn(&[&rest, &a.inverse_on(|row| label(row) == 0)])
        });
        let exact = "kind = 'schur'; [pc.schur]; form = 'full'; primary = 'direct'; \
                     complement = { method = 'gmres', rtol = 0.0, max_iters = 24, pc = 'jacobi' }";
        check(context, exact, |a, _| a.inverse());
    });
}

#[test]
fn ranks_schwarz_solves_overlapping_subdomains() {
    let formula = |a: &Dense, layout: &Layout, count: usize, overlap: usize| {
        let mut m = Dense::new(|_, _| C::ZERO);
        for (owned, number) in (0..layout.ranks()).flat_map(|rank| (0..count).map(move |k| (layout.owned_by(rank), k)))
        {
            let own = owned.start + owned.len() * number / count..owned.start + owned.len() * (number + 1) / count;
            let mut rows: Vec<usize> = own.clone().collect();
            for _ in 0..overlap {
                rows = (0..N).filter(|&j| rows.iter().any(|&i| a.at(i, j) != C::ZERO)).collect();
            }
            m = m.plus(1.0, &a.inverse_on(|row| rows.contains(&row)).part(|i, _| own.contains(&i)));
        }
        m
    };
    on_ranks(|context| {
        for (count, overlap) in [(1, 0), (1, 1), (3, 0), (3, 1), (9, 2)] {
            let pc = format!(
                "kind = 'schwarz'; overlap = {overlap}; schwarz = {{ subdomains = {count}, solver = 'direct' }}"
            );
            check(context, &pc, |a, layout| formula(a, layout, count, overlap));
        }
    });
}
