use super::*;
use crate::base::random::hash;
use crate::methods::schwarz::{Decomposition, Schwarz, Solvers};
use crate::testing::{Reference, alone, assert_close, collect, for_each_scalar, on_ranks, spread, uneven, values};

const COMPLETE: IlutOptions = IlutOptions { drop_tolerance: 0.0, fill_limit: 1000.0, reorder: true };

fn threshold_ilu<T: Scalar>(a: &Matrix<T>, options: &IlutOptions, overlap: usize) -> Result<Schwarz<T>> {
    let decomposition = Decomposition { subdomains: 1, overlap, symmetric: false };
    Schwarz::new(a, decomposition, Solvers::Factors(&|local| Ok(Box::new(Threshold::new(local, options)?))))
}

/// Checks that op(A) M b is near b, for a consistent b.
#[track_caller]
fn assert_inverts<T: Scalar>(m: &impl Operator<T>, a: &Matrix<T>, reference: &Reference<T>, tolerance: f64) {
    for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
        let (form, mut x) = (reference.form(op), a.zero_vector().unwrap());
        let b = form.times(&values(form.0.len(), 5));
        m.apply_op(op, &spread(a.context(), a.layout(), &b), &mut x).unwrap();
        assert_close(&form.times(&collect(&x)), &b, tolerance);
    }
}

fn notes_of_complete<T: Scalar>(reference: &Reference<T>) -> String {
    let a = reference.matrix(&alone(2));
    let m = threshold_ilu(&a, &COMPLETE, 0).unwrap();
    assert_inverts(&m, &a, reference, 1000.0 * T::EPSILON);
    m.notes().join("\n")
}

#[test]
fn dropping_nothing_inverts_a_matrix_with_shuffled_rows() {
    fn check<T: Scalar>() {
        let mut shuffled = Reference::<T>::random(120, 5, 1);
        shuffled.0.sort_by_key(|row| hash(2, row[0].1.real().to_bits()));
        assert_eq!(notes_of_complete(&shuffled), "");
    }
    for_each_scalar!(check());
}

#[test]
fn guarded_pivots_are_reported() {
    // Every 2 × 2 minor on the diagonal is zero.
    let ring = (0..4).map(|i: usize| (0..4).filter(|j| (i + 2) % 4 != *j).map(|j| (j, 1.0)).collect());
    assert!(notes_of_complete(&Reference(ring.collect())).contains("exchanged"));
    let singular = Reference(vec![vec![(0, 1.0), (1, -1.0)], vec![(0, -1.0), (1, 1.0)], vec![]]);
    assert!(notes_of_complete(&singular).contains("2 zero pivot(s) replaced"));
}

#[test]
fn tolerance_and_limit_each_bound_the_fill() {
    let reference = Reference::<f64>::laplacian(&[9, 9, 9], 1.0);
    let a = reference.matrix(&alone(1));
    let entries = |drop_tolerance, fill_limit| {
        let options = IlutOptions { drop_tolerance, fill_limit, ..COMPLETE };
        let factors = Factors::new(&a, &options, &mut Arrangement::default());
        factors.unwrap().entries.host().unwrap().entries()
    };
    assert!(entries(1e-2, 1000.0) < entries(1e-4, 1000.0) && entries(1e-4, 1000.0) < entries(0.0, 1000.0));
    assert!((a.entry_count() * 3 / 2..=a.entry_count() * 2).contains(&entries(0.0, 2.0)));
    assert_inverts(&threshold_ilu(&a, &IlutOptions::default(), 0).unwrap(), &a, &reference, 0.01);
    for (drop_tolerance, fill_limit) in [(-1.0, 2.0), (f64::NAN, 2.0), (0.1, 0.5), (0.1, f64::INFINITY)] {
        assert!(threshold_ilu(&a, &IlutOptions { drop_tolerance, fill_limit, ..COMPLETE }, 0).is_err());
    }
}

#[test]
fn ranks_with_full_overlap_invert_before_and_after_a_refresh() {
    on_ranks(|context| {
        let layout = uneven(context, 60, 1, 3);
        let [first, second] = [0.0, 1.5].map(|flow| Reference::<f64>::laplacian(&[6, 10], flow));
        let a = first.spread(context, &layout);
        let mut m = threshold_ilu(&a, &COMPLETE, 20).unwrap();
        assert_inverts(&m, &a, &first, 1e-12);
        let a = second.spread(context, &layout);
        m.refresh(&a).unwrap();
        assert_inverts(&m, &a, &second, 1e-12);
    });
}
