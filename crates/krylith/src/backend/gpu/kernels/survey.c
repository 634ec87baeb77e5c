// The passes of an inspection; see backend/survey.rs. A thread takes whole rows.

#define SQUARE u64 rows, u64 first, IN(u64) ghosts, IN(u64) starts, IN(u32) columns, IN(scalar) values
#define GLOBAL_COLUMN(column) ((column) < rows ? first + (column) : ghosts[(column) - rows])
#define EPSILON (SINGLE ? TWO_TO(-23) : TWO_TO(-52))
#define COUNT(holds) ((holds) ? 1.0 : 0.0)

// The fields of `RowSurvey`.
enum {
    EMPTY, ZERO_DIAGONAL, FIXED, PENALISED, POSITIVE, NEGATIVE, DOMINANT, WEAK, WAVE_LIKE, CONSTANT_ENERGY,
    ENVELOPE_FLOPS, NONZEROS, FIXED_COMPLEX, LONGEST, BANDWIDTH, MOST_OFF_DIAGONAL, LARGEST_SCALE, INVERSE_LEAST_SCALE,
    SURVEYED
};

KERNEL survey_rows(FIGURES, SQUARE, double penalty, OUT(double) probes) {
    double found[SURVEYED];
    UNROLL for (int k = 0; k < SURVEYED; k++) found[k] = 0.0;
    EACH(row, rows) {
        scalar diagonal = ZERO, sum = ZERO;
        double others = 0.0, largest = 0.0, reach = 0.0;
        for (u64 k = starts[row]; k < starts[row + 1]; k++) {
            u64 column = columns[k];
            double size = column == row ? 0.0 : modulus(values[k]);
            if (column == row) diagonal = values[k];
            sum = plus(sum, values[k]);
            others += size;
            largest = GREATER(size, largest);
            if (is_zero(values[k])) continue;
            found[NONZEROS] += 1.0;
            reach = fmax(reach, fabs((double)GLOBAL_COLUMN(column) - (double)(first + row)));
        }
        double pivot = modulus(diagonal), scale = fmax(pivot, largest);
        found[ENVELOPE_FLOPS] += reach * reach;
        found[BANDWIDTH] = fmax(found[BANDWIDTH], reach);
        found[LONGEST] = fmax(found[LONGEST], (double)(starts[row + 1] - starts[row]));
        if (scale > 0.0) {
            found[LARGEST_SCALE] = fmax(found[LARGEST_SCALE], scale);
            found[INVERSE_LEAST_SCALE] = fmax(found[INVERSE_LEAST_SCALE], 1.0 / scale);
        }
        u64 random = hash(0, first + row);
        double weight = others > 0.0 ? 1.0 / sqrt(scale) : 0.0;
        probes[2 * row] = weight * (double)(int)random / 2147483647.0;
        probes[2 * row + 1] = weight * (double)(int)(random >> 32) / 2147483647.0;
        if (pivot == 0.0) {
            found[EMPTY] += COUNT(others == 0.0);
            found[ZERO_DIAGONAL] += 1.0;
        } else if (others == 0.0) {
            found[FIXED] += 1.0;
            found[FIXED_COMPLEX] += COUNT(fabs(im(diagonal)) > 100.0 * EPSILON * pivot);
        } else if (pivot > penalty * others) {
            found[PENALISED] += 1.0;
        } else {
            double energy = re(over(sum, diagonal));
            found[POSITIVE] += COUNT(re(diagonal) > 0.0);
            found[NEGATIVE] += COUNT(re(diagonal) < 0.0);
            found[DOMINANT] += COUNT(others <= pivot * (1.0 + 100.0 * EPSILON));
            found[WEAK] += COUNT(largest > 3.0 * pivot);
            found[WAVE_LIKE] += COUNT(energy >= -1.0 && energy < -1e-6);
            found[CONSTANT_ENERGY] += fmin(fmax(energy, -1.0), 1.0);
            found[MOST_OFF_DIAGONAL] = fmax(found[MOST_OFF_DIAGONAL], others / pivot);
        }
    }
    REPORT(found, SURVEYED);
}

// The figures are those of `Asymmetry`.
KERNEL probe_asymmetry(FIGURES, SQUARE, IN(double) probes) {
    double found[5] = {0.0, 0.0, 0.0, 0.0, 0.0};
    EACH(row, rows) {
        double own_u = probes[2 * row], own_v = probes[2 * row + 1];
        if (own_u == 0.0 && own_v == 0.0) continue;
        double au_re = 0.0, au_im = 0.0, av_re = 0.0, av_im = 0.0;
        bool is_lost = false;
        for (u64 k = starts[row]; k < starts[row + 1]; k++) {
            double u = probes[2 * (u64)columns[k]], v = probes[2 * (u64)columns[k] + 1];
            au_re += re(values[k]) * u, au_im += im(values[k]) * u;
            av_re += re(values[k]) * v, av_im += im(values[k]) * v;
            is_lost = is_lost || (u == 0.0 && v == 0.0 && !is_zero(values[k]));
        }
        found[0] += av_re * own_u - au_re * own_v;
        found[1] += av_im * own_u - au_im * own_v;
        found[2] += av_re * own_u - au_re * own_v;
        found[3] += av_im * own_u + au_im * own_v;
        found[4] += COUNT(is_lost);
    }
    REPORT(found, 5);
}

KERNEL weigh_ties(FIGURES, SQUARE, IN(u64) names) {
    double found[2] = {0.0, 0.0};
    EACH(row, rows) {
        for (u64 k = starts[row]; k < starts[row + 1] && names[row] != ~(u64)0; k++) {
            u64 column = columns[k];
            if (is_zero(values[k]) || names[column] == names[row] || names[column] == ~(u64)0) continue;
            u64 from = first + row, to = GLOBAL_COLUMN(column);
            double weight = 1.0 + (double)hash(LESSER(from, to), GREATER(from, to)) * TWO_TO(-64);
            found[0] += (from < to ? weight : -weight) * (1100.0 + log2(modulus(values[k])));
            found[1] += 1.0;
        }
    }
    REPORT(found, 2);
}

KERNEL count_field_couplings(FIGURES, SQUARE, u64 size) {
    double found[1] = {0.0};
    EACH(row, rows) {
        for (u64 k = starts[row]; k < starts[row + 1]; k++) {
            u64 column = columns[k];
            found[0] += COUNT(!is_zero(values[k]) && GLOBAL_COLUMN(column) % size != row % size);
        }
    }
    REPORT(found, 1);
}
