use crate::testing::{alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values};
use crate::{Complex, Context, Layout, Reduce, Reductions, Result, Scalar, Vector};

fn updates_match<T: Scalar>(context: &Context) {
    const N: usize = 1100;
    let layout = uneven(context, N, 1, 1);
    let ([x, y, z], [a, b, c]) = ([1, 2, 3].map(|seed| values::<T>(N, seed)), [4, 5, 6].map(|seed| values(1, seed)[0]));
    let (vx, vy, nan) = (spread(context, &layout, &x), spread(context, &layout, &y), vec![T::from_real(f64::NAN); N]);
    let check = |old: &[T], update: &dyn Fn(&mut Vector<T>) -> Result<()>, entry: &dyn Fn(usize) -> T| {
        let mut out = spread(context, &layout, old);
        update(&mut out).unwrap();
        assert_close(&collect(&out), &(0..N).map(entry).collect::<Vec<_>>(), 8.0 * T::EPSILON);
    };
    check(&z, &|out| out.scale(a), &|i| a * z[i]);
    check(&z, &|out| out.axpy(a, &vx), &|i| z[i] + a * x[i]);
    check(&z, &|out| out.aypx(b, &vx), &|i| b * z[i] + x[i]);
    check(&z, &|out| out.axpby(a, &vx, b), &|i| a * x[i] + b * z[i]);
    check(&z, &|out| out.axpbypcz(a, &vx, b, &vy, c), &|i| a * x[i] + b * y[i] + c * z[i]);
    check(&z, &|out| out.conjugate(), &|i| z[i].conjugate());
    let terms = [(a, &vx, &x), (b, &vy, &y), (c, &vx, &x), (a, &vy, &y)];
    for terms in (0..=4).map(|count| &terms[..count]) {
        let given: Vec<_> = terms.iter().map(|term| (term.0, term.1)).collect();
        check(&z, &|out| out.axpy_many(&given), &|i| terms.iter().fold(z[i], |sum, term| sum + term.0 * term.2[i]));
    }
    // These overwrite, so the old NaN must not survive.
    check(&nan, &|out| out.fill(a), &|_| a);
    check(&nan, &|out| out.copy_from(&vx), &|i| x[i]);
    check(&nan, &|out| out.scale(T::ZERO), &|_| T::ZERO);
    check(&nan, &|out| out.aypx(T::ZERO, &vx), &|i| x[i]);
    check(&nan, &|out| out.axpby(a, &vx, -T::ZERO), &|i| a * x[i]);
    check(&nan, &|out| out.waxpy(a, &vx, &vy), &|i| a * x[i] + y[i]);
    check(&nan, &|out| out.axpbypcz(a, &vx, b, &vx, T::ZERO), &|i| a * x[i] + b * x[i]);
    check(&nan, &|out| out.pointwise_product(&vx, &vy), &|i| x[i] * y[i]);
    check(&nan, &|out| out.pointwise_quotient(&vx, &vy), &|i| x[i] / y[i]);
    check(&nan, &|out| out.fill_random(9), &|i| crate::base::random::uniform(9, i));
    let wide: Vec<T::Double> = x.iter().map(|entry| entry.cast()).collect();
    check(&nan, &|out| out.convert_from(&spread(context, &layout, &wide)), &|i| x[i]);

    let (mut first, mut second) = (vx.duplicate().unwrap(), vy.duplicate().unwrap());
    first.swap(&mut second).unwrap();
    assert_eq!((collect(&first), collect(&second)), (y, x));
}

#[test]
fn ranks_update_as_the_formulas_say() {
    on_ranks(|context| for_each_scalar!(updates_match(context)));
}

/// Every reduction that the type has.
fn reductions<T: Scalar>(x: &Vector<T>, y: &Vector<T>) -> Vec<T> {
    let all = Reductions::new().dot(x, y).dot_unconjugated(x, y).sum(x).norm1(x).norm2(x).norm_inf(x);
    if T::IS_COMPLEX { all } else { all.minimum(x).maximum(x) }.begin().unwrap().finish().unwrap()
}

fn reductions_match<T: Scalar>(context: &Context) {
    for len in [1, 2, 7, 1301] {
        let (layout, x, y) = (uneven(context, len, 1, 2), values::<T>(len, 1), values::<T>(len, 2));
        let (vx, vy) = (spread(context, &layout, &x), spread(context, &layout, &y));
        let wide = |entry: T| entry.cast::<Complex<f64>>();
        let pairs = || x.iter().zip(&y).map(|(&x, &y)| (wide(x), wide(y)));
        let each = |term: fn(Complex<f64>) -> f64| pairs().map(move |(x, _)| term(x));
        let expected = [
            pairs().map(|(x, y)| x.conj() * y).sum::<Complex<f64>>(),
            pairs().map(|(x, y)| x * y).sum(),
            pairs().map(|(x, _)| x).sum(),
            each(|x| x.norm()).sum::<f64>().into(),
            each(|x| x.norm_sqr()).sum::<f64>().sqrt().into(),
            each(|x| x.norm()).fold(0.0, f64::max).into(),
            each(|x| x.re).fold(1.0, f64::min).into(),
            each(|x| x.re).fold(-1.0, f64::max).into(),
        ];
        let before = context.counters();
        let found = reductions(&vx, &vy);
        assert_eq!(context.counters().since(&before).collectives(), u64::from(layout.ranks() > 1));
        for (&found, expected) in found.iter().zip(expected) {
            assert!((wide(found) - expected).norm() <= (T::EPSILON + 1e-13) * expected.norm().max(1.0));
        }
        let (norms, (dot, square)) = (vx.norm1_and_norm2().unwrap(), vx.dot_and_squared_norm(&vy).unwrap());
        let norms_alone = [vx.norm1(), vx.norm2(), vx.norm_inf()].map(Result::unwrap);
        assert_eq!([vx.dot(&vy), vx.dot_unconjugated(&vy), vx.sum()].map(Result::unwrap), found[..3]);
        assert_eq!(norms_alone.map(T::from_real), found[3..6]);
        assert_eq!((norms, dot), ((norms_alone[0], norms_alone[1]), found[0]));
        assert_eq!(T::from_real(square), vy.dot(&vy).unwrap());
        assert_eq!(vx.dot_many(&[&vy, &vx, &vy]).unwrap(), [dot, vx.dot(&vx).unwrap(), dot]);
        assert_eq!(vx.dot_many(&[]).unwrap(), []);
        assert_eq!([vx.minimum().ok(), vx.maximum().ok()], [found.get(6).copied(), found.get(7).copied()]);

        let own = Vector::from_vec(&alone(1), x[layout.owned()].to_vec()).unwrap();
        assert_eq!(Reductions::new().sum(&vx).local().unwrap(), [own.sum().unwrap()]);
    }
}

#[test]
fn ranks_reduce_as_the_formulas_say_in_one_collective() {
    on_ranks(|context| for_each_scalar!(reductions_match(context)));
}

/// Reductions of terms that span many magnitudes and cancel in pairs, so that every order shows.
fn cancelling<T: Scalar>(context: &Context, len: usize, seed: u64) -> Vec<T> {
    let mut x = values::<T>(len, 1);
    (0..len).for_each(|i| x[i] = if i < len / 2 { x[i].times(1e3f64.powi(i as i32 % 6)) } else { -x[i - len / 2] });
    let layout = uneven(context, len, 1, seed);
    reductions(&spread(context, &layout, &x), &spread(context, &layout, &values(len, 2)))
}

fn threads_agree<T: Scalar>() {
    assert_eq!(bits(&cancelling::<T>(&alone(3), 40_001, 0)), bits(&cancelling::<T>(&alone(1), 40_001, 0)));
}

#[test]
fn reductions_have_the_same_bits_on_any_threads() {
    for_each_scalar!(threads_agree());
}

fn partitions_agree<T: Scalar>(context: &Context) {
    let expected = cancelling::<T>(&alone(1), 1777, 0);
    (0..4).for_each(|seed| assert_eq!(bits(&cancelling::<T>(context, 1777, seed)), bits(&expected)));
}

#[test]
fn ranks_reduce_to_the_same_bits_on_any_partition() {
    on_ranks(|context| for_each_scalar!(partitions_agree(context)));
}

/// A vector of several columns against a single column that holds the same entries, row after row.
pub(crate) fn columns_match<T: Scalar>(context: &Context, rows: usize, columns: usize) {
    let layout = uneven(context, rows, 1, 8);
    let wide = |entries: &[T]| {
        let column = |column: usize| entries.iter().skip(column).step_by(columns).copied().collect::<Vec<_>>();
        let columns: Vec<_> = (0..columns).map(|k| spread(context, &layout, &column(k))).collect();
        Vector::from_columns(&columns).unwrap()
    };
    let flat = |entries: &[T]| Vector::from_vec(&context.local(), entries.to_vec()).unwrap();
    let run = |x: &Vector<T>, weights: &Vector<T>| {
        let mut y = x.zeros_like().unwrap();
        y.fill_random(3).unwrap();
        y.axpy_many(&[(-T::ONE, x), (T::ONE, weights), (T::from_real(0.3), x)]).unwrap();
        let mut z = x.zeros_like().unwrap();
        z.pointwise_product(weights, &y).unwrap();
        [collect(&z), reductions(&z, x), vec![weights.dot(&z).unwrap(), z.dot(weights).unwrap()]].concat()
    };
    let x = values::<T>(rows * columns, 1);
    let weights = values::<T>(rows, 2);
    let repeated: Vec<T> = (0..rows * columns).map(|i| weights[i / columns]).collect();
    let found = run(&wide(&x), &spread(context, &layout, &weights));
    assert!(bits(&found) == bits(&run(&flat(&x), &flat(&repeated))), "{rows} rows, {columns} columns");
}

#[test]
fn ranks_treat_all_columns_alike_and_repeat_a_single_one() {
    on_ranks(|context| {
        for (rows, columns) in [(1, 2), (301, 3), (70, 16), (45, 19)] {
            for_each_scalar!(columns_match(context, rows, columns));
        }
        columns_match::<f64>(context, 11_001, 5);
    });
    columns_match::<f64>(&alone(3), 11_001, 5);
}

#[test]
fn other_numbers_of_columns_are_errors() {
    let vector = |columns: usize| {
        let column = |_| Vector::from_vec(&alone(1), vec![1.0; 4]).unwrap();
        Vector::from_columns(&(0..columns).map(column).collect::<Vec<_>>()).unwrap()
    };
    let message = |outcome: Result<()>| outcome.unwrap_err().to_string();
    assert_eq!(message(vector(1).axpy(1.0, &vector(2))), "one vector has 1 column and another has 2");
    assert_eq!(message(vector(3).dot(&vector(2)).map(drop)), "one vector has 3 columns and another has 2");
    assert_eq!(message(vector(2).swap(&mut vector(1))), "one vector has 2 columns and another has 1");
    let mixed = Reductions::new().sum(&vector(1)).sum(&vector(3)).begin().map(drop);
    assert_eq!(message(mixed), "reductions in one pass must be over as many columns, not 1 and 3");
}

#[test]
fn sums_of_every_length_follow_the_tree() {
    fn pairwise(terms: &[f64]) -> f64 {
        let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
        if left.is_empty() { right[0] } else { pairwise(left) + pairwise(right) }
    }
    let context = alone(2);
    for len in (1..200).chain([511, 513, 1000, 16_384, 16_385, 90_001]) {
        let mut entries = values::<f64>(len, 4);
        let squares: Vec<f64> = entries.iter().map(|entry| entry * entry).collect();
        let x = Vector::from_vec(&context, entries.clone()).unwrap();
        assert_eq!(x.sum().unwrap(), pairwise(&entries));
        assert_eq!(x.norm2().unwrap(), pairwise(&squares).sqrt());
        // Only the last tile has a term for the sum of huge squares.
        entries[len - 1] = 1e200;
        assert_eq!(Vector::from_vec(&context, entries).unwrap().norm2().unwrap(), 1e200);
    }
}

#[test]
fn norms_of_entries_of_any_size_have_the_bits_of_three_sums() {
    use crate::backend::reduction::{Reduction, Values, norm2_terms};
    use crate::base::{random::hash, tree_sum::sum_node};
    for seed in 0..300 {
        let lowest = [-560, -500, -370, 440][seed as usize % 4];
        let spread = 1 + hash(seed, 1000) % 250;
        let size = |i: usize| 2f64.powi(lowest + (hash(seed, i as u64) % spread) as i32);
        let entries: Vec<f64> = values::<f64>(70, seed).iter().enumerate().map(|(i, value)| value * size(i)).collect();
        let sum = |class: usize| {
            let mut terms: Vec<f64> = entries.iter().map(|&entry| norm2_terms(entry, 0.0)[class]).collect();
            sum_node(&mut terms, &mut [0.0; 18])
        };
        let mut expected = Values::default();
        let norm = Reduction::Norm2(crate::data::fused::Slot(0));
        expected.extend([norm].into_iter(), false, (0..3).map(sum), &[]);
        assert_eq!(Vector::from_vec(&alone(1), entries).unwrap().norm2().unwrap(), expected.0[0].re);
    }
}

fn nan_spreads<T: Scalar>(context: &Context) {
    for place in [0, 350, 599] {
        let mut x = values::<T>(600, 1);
        (x[place], x[100]) = (T::from_real(f64::NAN), T::from_real(f64::INFINITY));
        let x = spread(context, &uneven(context, 600, 1, 3), &x);
        assert!(reductions(&x, &x).iter().all(|value| value.real().is_nan()));
    }
}

#[test]
fn ranks_all_see_one_ranks_nan() {
    on_ranks(|context| for_each_scalar!(nan_spreads(context)));
}

#[test]
fn ranks_take_norms_of_extreme_and_empty_vectors() {
    on_ranks(|context| {
        let vector = |whole: &[f64]| spread(context, &uneven(context, whole.len(), 1, 4), whole);
        for scale in [1e-305, 1e-200, 1e-145, 1.0, 1e144, 1e200, 3e307] {
            let mut entries = vec![0.0; 1024];
            (entries[3], entries[900]) = (3.0 * scale, -4.0 * scale);
            assert!((vector(&entries).norm2().unwrap() / (5.0 * scale) - 1.0).abs() < 1e-15);
        }
        assert_eq!(vector(&[1e-200, 1e200, 1.0]).norm2().unwrap(), 1e200);
        assert_eq!(vector(&[1.0, f64::NEG_INFINITY]).norm2().unwrap(), f64::INFINITY);
        assert_eq!(
            reductions(&vector(&[]), &vector(&[])),
            [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, f64::INFINITY, -f64::INFINITY]
        );
        let single = spread(context, &uneven(context, 2, 1, 4), &[3e30f32, 4e30]);
        assert!((single.norm2().unwrap() / 5e30 - 1.0).abs() < 1e-7);
    });
}

#[test]
fn ranks_finish_reductions_later_and_in_any_order() {
    on_ranks(|context| {
        let mut x = spread(context, &uneven(context, 5, 1, 5), &[1.0; 5]);
        let first = Reductions::new().sum(&x).begin().unwrap();
        x.scale(2.0).unwrap();
        let second = Reductions::new().sum(&x).begin().unwrap();
        drop(Reductions::new().norm1(&x).begin().unwrap());
        assert_eq!((second.finish().unwrap(), first.finish().unwrap()), (vec![10.0], vec![5.0]));
    });
}

#[test]
fn quotients_follow_ieee_and_misfits_are_errors() {
    let vector = |entries: &[f64]| Vector::from_vec(&alone(1), entries.to_vec()).unwrap();
    let mut out = vector(&[0.0; 2]);
    out.pointwise_quotient(&vector(&[-1.0, 0.0]), &vector(&[0.0; 2])).unwrap();
    assert!(matches!(*out.as_slice().unwrap(), [f64::NEG_INFINITY, other] if other.is_nan()));
    assert!(out.axpy(1.0, &vector(&[1.0])).unwrap_err().to_string().contains("1 rows, but 2 are needed"));
    assert!(out.dot(&vector(&[1.0])).is_err() && out.swap(&mut vector(&[1.0])).is_err());
    assert!(out.convert_from(&Vector::from_vec(&alone(1), vec![Complex::new(0.0, 1.0); 2]).unwrap()).is_err());
    assert!(out.begin_forward().is_err());
}

fn storage_is_shared<T: Scalar>(context: &Context) {
    let layout = uneven(context, 30, 1, 6);
    let mut buffer = vec![T::ONE; layout.local_len()];
    let (address, two) = (buffer.as_ptr(), T::ONE + T::ONE);
    let look = |x: &Vector<T>| (x.as_slice().unwrap().as_ptr(), x.norm1().unwrap());
    assert_eq!(Vector::with_slice(context, &layout, &buffer, look).unwrap(), (address, 30.0));
    Vector::with_slice_mut(context, &layout, &mut buffer, |x| x.scale(two)).unwrap().unwrap();
    assert!(buffer.iter().all(|&entry| entry == two));
    Vector::with_slice_mut(context, &layout, &mut buffer, |x| *x = spread(context, &layout, &[T::ONE; 30])).unwrap();
    assert!(Vector::with_slice(context, &layout, &[T::ONE; 31], |_| ()).is_err());

    let mut x = Vector::from_vec(context, buffer).unwrap();
    assert_eq!((look(&x), x.layout()), ((address, 30.0), &layout));
    let local = x.with_local(|own| own.scale(two).map(|()| look(own))).unwrap().unwrap();
    assert_eq!((local, x.norm1().unwrap()), ((address, 2.0 * layout.local_len() as f64), 60.0));
    let returned = x.into_vec().unwrap();
    assert_eq!(returned.as_ptr(), address);
}

#[test]
fn ranks_borrow_and_take_buffers_without_copies() {
    on_ranks(|context| for_each_scalar!(storage_is_shared(context)));
}

fn ghosts_update<T: Scalar>(context: &Context) {
    let (rank, ranks, layout) =
        (context.communicator().rank(), context.communicator().size(), uneven(context, 20, 1, 7));
    // Unsorted, repeated, and partly a rank's own.
    let wanted = |rank: usize| [19, rank, 7, 0, 7];
    let whole: Vec<T> = (0..20).map(|i| T::from_parts(i as f64, 1.0)).collect();
    let mut x = Vector::<T>::with_ghosts(context, &layout, &wanted(rank)).unwrap().duplicate().unwrap();
    assert_eq!(x.ghost_indices(), wanted(rank));
    x.copy_from(&spread(context, &layout, &whole)).unwrap();
    let update = x.begin_forward().unwrap();
    x.fill(T::ONE).unwrap();
    x.end_update(update).unwrap();
    assert_eq!(x.as_ghosted_slice().unwrap()[layout.local_len()..], wanted(rank).map(|i| whole[i]));
    assert_eq!(x.norm1().unwrap(), 20.0);

    let sent = |rank: usize| [0, 1, 2, 3, 4].map(|k| (3 * k) as f64 - 5.0 - rank as f64);
    for how in [Reduce::Sum, Reduce::Minimum, Reduce::Maximum] {
        x.fill(T::ONE).unwrap();
        x.as_ghosted_mut_slice().unwrap()[layout.local_len()..].copy_from_slice(&sent(rank).map(T::from_real));
        if T::IS_COMPLEX && how != Reduce::Sum {
            assert!(x.begin_reverse(how).is_err());
            continue;
        }
        x.end_update(x.begin_reverse(how).unwrap()).unwrap();
        let mut expected = [1.0f64; 20];
        for (i, value) in (0..ranks).flat_map(|rank| wanted(rank).into_iter().zip(sent(rank))) {
            expected[i] = match how {
                Reduce::Sum => expected[i] + value,
                Reduce::Minimum => expected[i].min(value),
                Reduce::Maximum => expected[i].max(value),
            };
        }
        assert_eq!(collect(&x), expected.map(T::from_real));
    }
    assert!(Vector::<T>::with_ghosts(context, &layout, &[if rank == 0 { 20 } else { 0 }]).is_err());
}

#[test]
fn ranks_update_ghosts_forward_and_in_reverse() {
    on_ranks(|context| for_each_scalar!(ghosts_update(context)));
}

#[test]
fn ranks_share_whole_blocks_evenly() {
    on_ranks(|context| {
        let communicator = context.communicator();
        let counts = communicator.all_gather(Layout::even(communicator, 15, 3).unwrap().local_len()).unwrap();
        assert!(counts.iter().all(|count| count % 3 == 0 && counts[0] - count <= 3));
        assert_eq!(counts.iter().sum::<usize>(), 15);
        assert!(Layout::even(communicator, 16, 3).is_err());
    });
}
