//! Small matrices that are factored as bands.

use super::queries::assert_reproduces;
use super::*;

const AS_BAND: &str = "the band's own order";

#[test]
fn bands_of_any_width_are_solved_with_the_same_bits_for_any_columns() {
    for (sides, flow) in [([9, 60], 0.0), ([16, 33], 1.0), ([17, 30], 0.0), ([32, 16], 0.0), ([56, 12], 2.0)] {
        let reference = Reference::<f64>::laplacian(&sides, flow);
        let mut factored = solved(&reference);
        factored.assert_says(AS_BAND);
        let b: Vec<_> = (0..19).map(|seed| values(reference.0.len(), seed)).collect();
        for op in OPS {
            let together = factored.solve_columns(op, &b);
            assert!([0, 18].iter().all(|&column| bits(&together[column]) == bits(&factored.solve(op, &b[column]))));
        }
        factored.update(&Reference::laplacian(&sides, 2.0 * flow));
        factored.assert_says(AS_BAND);
    }
}

#[test]
fn the_choice_weighs_the_operations_against_the_entries() {
    // Two coupled fields have more entries in a row, which pay for a wider band.
    let coupled = |sides: &[usize]| {
        let grid = Reference::<f64>::laplacian(sides, 0.0);
        let row = |row: usize| {
            let pair =
                |&(node, value): &(usize, f64)| [(2 * node + row % 2, value), (2 * node + 1 - row % 2, value / 4.0)];
            let mut entries: Vec<_> = grid.0[row / 2].iter().flat_map(pair).collect();
            entries.sort_by_key(|entry| entry.0);
            entries
        };
        Reference((0..2 * grid.0.len()).map(row).collect())
    };
    solved(&coupled(&[36, 10])).assert_says(AS_BAND);
    solved(&Reference::<f64>::laplacian(&[73, 10], 0.0)).assert_omits(AS_BAND);
    solved(&Reference::<f64>::laplacian(&[12, 500], 0.0)).assert_says(AS_BAND);
    solved(&Reference::<f64>::laplacian(&[50, 140], 0.0)).assert_omits(AS_BAND);
}

#[test]
fn a_band_tells_what_other_factors_do() {
    for flow in [0.0, 1.0] {
        let reference = Reference::<f64>::laplacian(&[23, 23], flow);
        let a = reference.matrix(&alone(1));
        let factors = factors_of(&a);
        assert_reproduces(&factors, &a, &reference, 1e-12);
        let other = factors_of(&reference.shuffled(1).matrix(&alone(1)));
        assert_close(&[factors.slogdet().unwrap().1], &[other.slogdet().unwrap().1], 1e-12);
        let [own, expected] = [factors, other].map(|each| each.inverse_diagonal().unwrap().sum().unwrap());
        assert_close(&[own], &[expected], 1e-12);
    }
}

#[test]
fn fronts_take_over_where_a_band_would_need_pivoting_or_is_not_wanted() {
    for flow in [0.0, 0.1] {
        let definite = shifted(&[24, 24], flow, 0.0);
        let indefinite = shifted(&[24, 24], flow, 2.0);
        solved(&indefinite).assert_omits(AS_BAND);
        let mut factored = solved(&definite);
        factored.update(&indefinite);
        factored.assert_omits(AS_BAND);
        Factored::new(definite.matrix(&alone(1)), &SINGLE).assert_omits(AS_BAND);
    }
}

#[test]
fn a_floating_band_has_one_zero_pivot() {
    let grid = Reference::<f64>::laplacian(&[24, 24], 0.0);
    let floating = mapped(&grid, |i, j, value| if i == j { grid.0[i].len() as f64 - 1.0 } else { value });
    let factored = solved(&floating);
    factored.assert_says(AS_BAND);
    assert_eq!(factors_of(&factored.a).inertia().unwrap().zero, 1);
}
