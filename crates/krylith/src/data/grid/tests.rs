use crate::backend::field::{Points, Values, summarise};
use crate::base::element::Slice;
use crate::base::random::{hash, uniform};
use crate::base::region::Region;
use crate::base::summary::{Summary, Term};
use crate::grid::Statistic::*;
use crate::grid::{Batch, Element, Field, Grid, Reducer, Statistic, Value};
use crate::testing::{alone, for_each_scalar, on_ranks};
use crate::{Complex, Context, Scalar, Vector};

const SUMS: [Statistic; 8] = [Count, Sum, Mean, Norm1, Norm2, Norm3, Norm4, NormInf];

/// Of either sign, with exponents from `centre - spread` to `centre + spread`.
fn scattered(seed: u64, i: usize, centre: i32, spread: i32) -> f64 {
    let exponent = centre - spread + (hash(!seed, i as u64) % (2 * spread as u64 + 1)) as i32;
    (uniform::<f64>(seed, i) - 0.5) * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

fn key(point: &[usize]) -> usize {
    point.iter().fold(0, |key, index| 100 * key + index + 1)
}

fn assert_kernel_is_exact<T: Element>(values: &[T], weights: Option<&[f64]>) {
    let mut terms = vec![Term::Weight, Term::Real, Term::Size, Term::Square, Term::Cube, Term::Fourth];
    terms.extend(T::KIND.is_complex().then_some(Term::Imaginary));
    let (context, region) = (alone(1), Region::new(&[values.len() / 50, 50], &[1..values.len() / 50, 2..49]));
    let weights = weights.map(|weights| (Values::Host(Slice::new(weights)), &region));
    let points = Points { values: (Values::Host(Slice::new(values)), &region), weights };
    let mut expected = Summary::default();
    points.host().unwrap().add_plainly(0..region.len(), &terms, &mut expected);
    for term in terms {
        let found = summarise(context.executor(), points, &[term]).unwrap();
        assert_eq!((found.extremes, found.whole_extremes), (expected.extremes, expected.whole_extremes));
        // Equal to the last bit of the accumulator, not just after rounding.
        let mut words = Vec::new();
        found.sum(term).pack(200, &mut words);
        words[1..].iter_mut().for_each(|digit| *digit = -*digit);
        let mut difference = crate::base::exact_sum::ExactSum::unpack(&words);
        difference.merge(expected.sum(term));
        assert!(difference.rounded().is_zero(), "{term:?} of {:?}", T::KIND);
    }
}

#[test]
fn the_kernel_matches_the_sum_of_single_points() {
    let weights: Vec<f64> = (0..1200).map(|i| if i % 7 == 0 { 0.0 } else { scattered(9, i, 0, 9).abs() }).collect();
    fn check<T: Scalar + Element>(weights: &[f64]) {
        let cases = [
            (0, 0),
            (0, 6),
            (0, 18),
            (-90, 50),
            (0, 100),
            (900, 3),
            (430, 12),
            (-430, 9),
            (0, 400),
            (-1040, 30),
            (1020, 2),
        ];
        for (centre, spread) in cases.into_iter().take(if T::IS_SINGLE { 5 } else { cases.len() }) {
            let part = |seed, i| if i % 11 == 0 { -0.0 } else { scattered(seed, i, centre, spread) };
            let values: Vec<T> = (0..1200).map(|i| T::from_parts(part(1, i), part(2, i))).collect();
            assert_kernel_is_exact(&values, None);
            assert_kernel_is_exact(&values[..200], Some(weights));
        }
    }
    for_each_scalar!(check(&weights));
    // Around each spread at which a value or its square needs another slice.
    for spread in (1..=12).flat_map(|k| 26 * k - 3..26 * k + 2) {
        let edge = |i| if i % 2 == 0 { 1f64.next_down() } else { (1.0 + uniform::<f64>(3, i)) * 0.5f64.powi(spread) };
        assert_kernel_is_exact(&(0..100).map(edge).collect::<Vec<_>>(), None);
    }
    assert_kernel_is_exact(&[-1f64.next_down(); 2400], None);
    let mask: Vec<f64> = (0..200).map(|i| f64::from(i % 3 == 0)).collect();
    for weights in [None, Some(&weights[..]), Some(&mask[..])] {
        assert_kernel_is_exact(&(0..200).map(|i| hash(1, i) as i8).collect::<Vec<_>>(), weights);
        assert_kernel_is_exact(&(0..200).map(|i| hash(1, i) as u32).collect::<Vec<_>>(), weights);
        assert_kernel_is_exact(&(0..200).map(|i| hash(1, i) as i64 >> 9).collect::<Vec<_>>(), weights);
    }
}

#[test]
fn statistics_follow_their_formulas_at_any_scale() {
    let context = alone(1);
    for scale in [1.0, 1e-300, 1e300] {
        let (values, weights) = ([3.0 * scale, f64::NAN, -4.0 * scale, scale], [1.0, 0.0, 0.5, 2.5]);
        let field = Field::array(&context, &values).weighted(Field::array(&context, &weights));
        let found: [f64; 9] = field.reduce([Sum, Mean, Minimum, Maximum, Norm1, Norm2, Norm3, Norm4, NormInf]).unwrap();
        let root = |sum: f64, p: f64| (sum / 4.0).powf(1.0 / p);
        let expected = [3.5, 0.875, -4.0, 3.0, 1.875, root(19.5, 2.0), root(61.5, 3.0), root(211.5, 4.0), 4.0];
        found.iter().zip(expected).for_each(|(found, x)| assert!((found / scale / x - 1.0).abs() < 1e-15, "{x}"));
    }
    let huge = [Complex::new(1.2e308, -1.6e308), Complex::ZERO];
    let [mean, norm]: [Complex<f64>; 2] = Field::array(&context, &huge).reduce([Mean, Norm1]).unwrap();
    assert!(mean == huge[0] / 2.0 && (norm.re / 1e308 - 1.0).abs() < 1e-15);
    for constant in [0.1, f64::MAX, 5e-324] {
        let found: [f64; 3] = Field::array(&context, &[constant; 3]).reduce([Mean, Norm2, Norm3]).unwrap();
        assert_eq!(found, [constant; 3]);
    }
    assert_eq!(Field::array(&context, &[1.0, f64::NEG_INFINITY]).reduce([Norm2]).ok(), Some([f64::INFINITY]));
}

#[test]
fn results_convert_or_say_why_not() {
    let context = alone(1);
    let large = Field::array(&context, &[i64::MAX, i64::MAX - 3]);
    assert_eq!(large.reduce([Sum, Mean, Minimum]).ok(), Some([u64::MAX - 4, (1 << 63) - 3, (1 << 63) - 4]));
    let message = large.reduce::<i64, 1>([Sum]).unwrap_err().to_string();
    assert_eq!(message, "the result 18446744073709551611 does not fit in i64");
    assert_eq!(Field::array(&context, &[i8::MIN, 1]).reduce([Mean, NormInf]).ok(), Some([-63i16, 128]));
    assert!(Field::array(&context, &[f64::MAX; 2]).reduce::<f64, 1>([Sum]).is_err());
    assert!(Value::from(1e300).to::<f32>().is_err() && Value::from(f64::NAN).to::<i32>().is_err());
    assert!(Value::from(Complex::new(1.0, 1.0)).to::<f64>().is_err());
    assert_eq!(Value::from(-0.9).to::<u8>().ok(), Some(0));
    assert!(Field::array(&context, &[Complex::new(1.0, 0.0)]).reduce::<f64, 1>([Maximum]).is_err());

    let nothing = Field::array(&context, &[0f32; 0]);
    assert_eq!(nothing.reduce([Count, Sum, Norm2, NormInf]).ok(), Some([0; 4]));
    for statistic in [Mean, Minimum, Maximum] {
        assert!(nothing.reduce::<f64, 1>([statistic]).unwrap_err().to_string().contains("of no points"));
    }
    for statistic in SUMS.into_iter().chain([Minimum, Maximum]) {
        assert_eq!(statistic.to_string().parse().ok(), Some(statistic));
    }
    assert_eq!(["average", "L3Norm", "median"].map(|name| name.parse().ok()), [Some(Mean), Some(Norm3), None]);
}

/// The first and last points, which shows the order of merging, and a sum that rounds.
struct Ends;

impl Reducer<f64> for Ends {
    type State = [f64; 3];

    fn start(&self) -> [f64; 3] {
        [f64::NAN, f64::NAN, 0.0]
    }

    fn add(&self, state: &mut [f64; 3], x: f64, weight: f64) {
        self.merge(state, [x, x, weight * x]);
    }

    fn merge(&self, state: &mut [f64; 3], later: [f64; 3]) {
        let either = |a: f64, b| if a.is_nan() { b } else { a };
        *state = [either(state[0], later[0]), either(later[1], state[1]), state[2] + later[2]];
    }

    fn finish(&self, state: [f64; 3]) -> Vec<Value> {
        state.map(Value::from).to_vec()
    }
}

#[test]
fn threads_change_no_bit() {
    let values: Vec<f64> = (0..140_000).map(|i| scattered(4, i, 0, 10)).collect();
    let [one, three] = [1, 3].map(|threads| {
        let context = alone(threads);
        let field = Field::array(&context, &values);
        Batch::new().custom(&field, &Ends).statistics(&field, &[Sum, Norm2]).run().unwrap()
    });
    assert_eq!(one, three);
    assert_eq!(one[..2], [values[0].into(), values[139_999].into()]);
}

/// Grids that are cut by default, across the fastest direction, and unevenly by the caller.
fn cuts_of(context: &Context, shape: &[usize], ghosts: &[usize], periodic: &[bool]) -> [Grid; 3] {
    let builder = Grid::builder(context, shape).ghosts(ghosts).periodic(periodic);
    let mut across = vec![1; shape.len()];
    across[shape.len() - 1] = 0;
    let mut owned: Vec<_> = shape.iter().map(|&side| 0..side).collect();
    let layout = crate::testing::uneven(context, shape[0], 1, 5);
    owned[0] = layout.owned();
    [builder.clone(), builder.clone().ranks(&across), builder.owned(&owned)].map(|builder| builder.build().unwrap())
}

#[test]
fn ranks_fill_every_ghost_and_corner() {
    on_ranks(|context| {
        for (shape, ghosts, periodic) in crate::testing::GHOSTED_GRIDS {
            for grid in cuts_of(context, shape, ghosts, periodic) {
                let mut array = grid.sample(key).unwrap();
                grid.exchange(&mut array).unwrap();
                let strides = grid.strides();
                for (position, &found) in array.iter().enumerate() {
                    let index = |d: usize| grid.owned()[d].start + position / strides[d] % grid.local_shape()[d];
                    let point: Vec<isize> = (0..shape.len()).map(|d| index(d) as isize - ghosts[d] as isize).collect();
                    assert_eq!(grid.position(&point), Some(position));
                    let image = |d: usize| {
                        let wrapped = point[d].rem_euclid(shape[d] as isize);
                        (periodic[d] || wrapped == point[d]).then_some(wrapped as usize)
                    };
                    let source: Option<Vec<usize>> = (0..shape.len()).map(image).collect();
                    assert_eq!(found, source.map_or(0, |source| key(&source)), "{point:?} of {shape:?}");
                }
            }
        }
    });
}

#[test]
fn ranks_get_the_serial_bits_from_one_collective() {
    let reduce = |grid: &Grid| {
        let mut real = grid.sample(|point| scattered(1, key(point), 0, 60)).unwrap();
        grid.exchange(&mut real).unwrap();
        let complex = grid.sample(|point| uniform::<Complex<f32>>(2, key(point))).unwrap();
        let owned_only: Vec<_> = grid.runs().flatten().map(|position| complex[position]).collect();
        let complex = Vector::from_vec(grid.context(), owned_only).unwrap();
        let weights = grid.sample(|point| (key(point) % 4) as f32 / 3.0).unwrap();
        let integers = grid.sample(|point| hash(3, key(point) as u64) as i64).unwrap();
        let (real, integers) = (grid.field(&real), grid.field(&integers));
        let complex = grid.field(&complex).weighted(grid.field(&weights));
        let batch = Batch::new().statistics(&real, &SUMS).statistics(&complex, &SUMS).statistics(&integers, &SUMS);
        let before = grid.context().counters();
        let results = batch.statistics(&real, &[Minimum, Maximum]).run().unwrap();
        let several = grid.context().communicator().size() > 1;
        assert_eq!(grid.context().counters().since(&before).collectives(), u64::from(several));
        results
    };
    let expected = reduce(&Grid::builder(&alone(1), &[9, 10, 13]).build().unwrap());
    assert_eq!(expected[0].to::<usize>().unwrap(), 9 * 10 * 13);
    on_ranks(|context| {
        for grid in cuts_of(context, &[9, 10, 13], &[1, 2, 1], &[true, false, true]) {
            assert_eq!(reduce(&grid), expected);
        }
    });
}

#[test]
fn ranks_cancel_exactly_and_all_see_a_nan() {
    on_ranks(|context| {
        for grid in cuts_of(context, &[7], &[1], &[true]) {
            let mut terms = [1e308, 1e308, 1e-300, 3.0, -1e308, -3.0, -1e308];
            let array = grid.sample(|point| terms[point[0]]).unwrap();
            assert_eq!(grid.field(&array).reduce([Sum]).ok(), Some([1e-300]));
            terms[4] = f64::NAN;
            let array = grid.sample(|point| terms[point[0]]).unwrap();
            let found: [f64; 6] = grid.field(&array).reduce([Sum, Mean, Minimum, Maximum, Norm3, NormInf]).unwrap();
            assert_eq!(found.map(f64::to_bits), [f64::NAN.to_bits(); 6]);
        }
    });
}

#[test]
fn ranks_reduce_arrays_boxes_scalars_and_elements_to_one() {
    on_ranks(|context| {
        let (rank, size) = (context.communicator().rank(), context.communicator().size());
        let (ragged, table, pair) = (vec![2u16; rank], [9, 9, 9, 9, 1, 2], [rank as f64, 0.5]);
        let (ragged, scalar) = (Field::array(context, &ragged), Field::scalar(context, &7.5));
        let boxed = Field::in_box(context, &table, &[2, 3], &[1..2, 1..3]);
        let each = Field::array(context, &pair).elementwise();
        let whole = || Batch::new().statistics(&ragged, &[Sum]).statistics(&scalar, &[Sum]).statistics(&boxed, &[Sum]);
        let (n, last) = (size as f64, size as f64 - 1.0);
        let mut expected = vec![n * last, 7.5, 3.0 * n];
        let numbers = |values: Vec<Value>| values.iter().map(|value| value.to().unwrap()).collect::<Vec<f64>>();
        assert_eq!(whole().run_to(0).unwrap().map(numbers), (rank == 0).then_some(expected.clone()));
        let batch = whole().statistics(&each, &[Mean, Maximum]).custom(&each, &Ends);
        expected.extend([last / 2.0, 0.5, last, 0.5, 0.0, last, n * last / 2.0, 0.5, 0.5, n / 2.0]);
        assert_eq!(numbers(batch.run().unwrap()), expected);
        assert_eq!(batch.run_to(size - 1).unwrap().map(numbers), (rank == size - 1).then_some(expected));
    });
}

#[test]
fn ranks_all_learn_of_bad_input_on_one() {
    on_ranks(|context| {
        let size = context.communicator().size();
        let is_last = context.communicator().rank() == size - 1;
        let fails = |field: Field<f64>, cause: &str| {
            let message = Batch::new().statistics(&field, &[Sum]).run_to(0).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        };
        let grid = Grid::builder(context, &[20]).ghosts(&[1]).periodic(&[true]).build().unwrap();
        let mut array = vec![1.0; grid.local_len() + usize::from(is_last)];
        fails(grid.field(&array), "its box of the grid needs");
        assert!(context.communicator().agree(grid.exchange(&mut array)).is_err());
        let (pair, weights) = (Field::array(context, &[1.0, 2.0]), [1.0, if is_last { -1.0 } else { 1.0 }]);
        fails(pair.clone().weighted(Field::array(context, &weights)), "the weight of point 2 is negative");
        fails(pair.clone().weighted(Field::array(context, &weights)).elementwise(), "the weight of point 2");
        fails(pair.weighted(Field::array(context, &weights[usize::from(is_last)..])), "was given 1 weights");
        fails(Field::in_box(context, &weights, &[1, 2], &[0..1, 0..2 + usize::from(is_last)]), "does not lie within");

        let square = || Grid::builder(context, &[4, 4]);
        assert!(square().ghosts(&[1]).build().is_err() && square().ranks(&[3, 3]).build().is_err());
        assert!(square().owned(&[0..4, 0..3]).build().is_err());
        assert!(Grid::builder(context, &[usize::MAX, 2]).build().is_err());
        assert!(square().ghosts(&[1 << 25; 2]).periodic(&[true; 2]).build().is_err());
        if size > 1 {
            fails(Field::array(context, &weights[usize::from(is_last)..]).elementwise(), "1 points on one rank and 2");
            assert!(square().periodic(&[is_last; 2]).build().unwrap_err().to_string().contains("different"));
        }
    });
}

#[test]
fn integer_weights_are_not_rounded() {
    let context = alone(1);
    let weights = [(1u64 << 60) + 1, (1 << 55) + 3];
    let field = Field::array(&context, &[3i8, -1]).weighted(Field::array(&context, &weights));
    let expected = [3 * weights[0] - weights[1], weights[0] + weights[1]];
    assert_eq!(field.reduce([Statistic::Sum, Statistic::Count]).ok(), Some(expected));
}
