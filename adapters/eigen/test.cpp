// Tests the solver class by residuals, which Eigen computes from dense copies of the matrices.

#include <krylith_eigen.hpp>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(condition)                                                                                               \
    if (!(condition)) {                                                                                                \
        std::fprintf(stderr, "line %d, in %s: %s\n", __LINE__, __PRETTY_FUNCTION__, #condition);                       \
        std::exit(1);                                                                                                  \
    }

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double>;
using Solver = krylith::SparseSolver<Sparse>;

// A grid's 5-point stencil, with this coupling to the east. It is left uncompressed.
template <typename Matrix> static Matrix grid(int side, typename Matrix::Scalar east) {
    const int size = side * side;
    Matrix a(size, size);
    a.reserve(std::vector<int>(size, 7));
    for (int row = 0; row < size; row++) {
        a.insert(row, row) = 4;
        if (row % side > 0) a.insert(row, row - 1) = -1;
        if (row % side < side - 1) a.insert(row, row + 1) = east;
        if (row >= side) a.insert(row, row - side) = -1;
        if (row < size - side) a.insert(row, row + side) = -1;
    }
    return a;
}

template <typename Dense> static bool solves(const Dense &a, const Dense &x, const Dense &b) {
    const double tolerance = sizeof(typename Dense::RealScalar) == 4 ? 1e-4 : 1e-8;
    return (b - a.lazyProduct(x)).norm() <= 1.05 * tolerance * b.norm();
}

static bool solves(const Sparse &a, const MatrixXd &x, const MatrixXd &b) { return solves<MatrixXd>(a, x, b); }

static bool mentions(const Solver &solver, const char *words) {
    return solver.lastErrorMessage().find(words) != std::string::npos;
}

template <typename Scalar, int Order, typename Index> static void each_form_of_solve(Scalar east) {
    using Matrix = Eigen::SparseMatrix<Scalar, Order, Index>;
    using Dense = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
    const Matrix a = grid<Matrix>(6, east);
    const Dense dense = a;
    const Dense b = Dense::Random(36, 3);
    CHECK(!a.isCompressed());

    const krylith::SparseSolver<Matrix> solver(a);
    CHECK(solver.info() == Eigen::Success && solver.rows() == 36 && solver.cols() == 36);
    CHECK(solves<Dense>(dense, solver.solve(b), b));
    CHECK(solves<Dense>(dense.transpose(), solver.transpose().solve(b), b));
    CHECK(solves<Dense>(dense.adjoint(), solver.adjoint().solve(b), b));
    CHECK(solver.info() == Eigen::Success && solver.error() < 1e-4);
}

static void one_triangle() {
    using Matrix = Eigen::SparseMatrix<std::complex<double>>;
    const Matrix a = grid<Matrix>(6, {-0.5, 0.5});
    const Eigen::MatrixXcd upper = Eigen::MatrixXcd(a).selfadjointView<Eigen::Upper>();
    const Eigen::MatrixXcd b = Eigen::MatrixXcd::Random(36, 1);
    CHECK(solves<Eigen::MatrixXcd>(upper, krylith::SparseSolver<Matrix, Eigen::Upper>(a).solve(b), b));

    const Sparse whole = grid<Sparse>(6, -1);
    const krylith::SparseSolver<Sparse, Eigen::Lower> lower(whole.triangularView<Eigen::Lower>());
    CHECK(solves(whole, lower.solve(VectorXd::Ones(36)), VectorXd::Ones(36)));
}

static void expressions() {
    const Sparse a = grid<Sparse>(6, -0.5);
    const VectorXd b = VectorXd::Random(36);
    Solver solver(2 * a.transpose());
    CHECK(solves(2 * a.transpose(), solver.solve(b), b));

    VectorXd x = b;
    x = solver.compute(a).solve(x);
    CHECK(solves(a, x, b));

    Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> wide = MatrixXd::Random(36, 4);
    wide.rightCols(2) = solver.solve(wide.leftCols(2));
    CHECK(solves(a, wide.rightCols(2), wide.leftCols(2)));

    Sparse identity(36, 36);
    identity.setIdentity();
    const Sparse inverse = solver.solve(identity);
    CHECK(solves(a, MatrixXd(inverse), MatrixXd(identity)));

    std::vector<Solver> moved;
    moved.push_back(std::move(solver));
    CHECK(solves(a, moved[0].solve(b), b));

    x = moved[0].compute(Sparse(0, 0)).solve(VectorXd());
    CHECK(moved[0].info() == Eigen::Success && x.size() == 0);
}

static void sequences() {
    Sparse a = grid<Sparse>(30, -1);
    const VectorXd b = VectorXd::Random(900);
    Solver solver;
    solver.setOptions("method = 'cg'\npc = 'amg'").setDevice("cpu", 1).analyzePattern(a);
    for (int step = 0; step < 3; step++) {
        a.coeffRef(5, 5) += 1;
        CHECK(solves(a, solver.factorize(a).solve(b), b));
    }
    CHECK(solver.report("preconditioner") == "amg" && solver.report("threads") == "1");

    const Eigen::Index cold = solver.iterations();
    const VectorXd rough = solver.setTolerance(1e-4).solve(b);
    CHECK(solver.iterations() < cold && solver.error() < 1e-4 && solver.error() > 1e-8);
    CHECK(solves(a, solver.setTolerance(1e-8).solveWithGuess(b, rough), b) && solver.iterations() < cold);

    a.coeffRef(0, 899) = -0.5;
    a.coeffRef(899, 0) = -0.5;
    CHECK(solves(a, solver.factorize(a).solve(b), b));
    a = grid<Sparse>(4, -1);
    CHECK(solves(a, solver.factorize(a).solve(b.head(16)), b.head(16)));
}

static void further_inputs() {
    Sparse a = grid<Sparse>(6, -1);
    const VectorXd sums = a * VectorXd::Ones(36);
    for (int row = 0; row < 36; row++) a.coeffRef(row, row) -= sums[row];
    const VectorXd b = a * VectorXd::Random(36);
    Solver solver;
    const VectorXd x = solver.setNullSpace(VectorXd::Ones(36)).compute(a).solve(b);
    CHECK(solves(a, x, b) && std::abs(x.sum()) < 1e-12);

    CHECK(solver.setNearNullSpace(VectorXd::Ones(35)).compute(a).info() == Eigen::InvalidInput);
    CHECK(mentions(solver, "35") && VectorXd(solver.solve(b)).hasNaN());
    solver.setNearNullSpace(VectorXd::Ones(36));
    CHECK(solver.setCoordinates(MatrixXd::Random(36, 4)).compute(a).info() == Eigen::InvalidInput);
    CHECK(solves(a, solver.setCoordinates(MatrixXd::Random(36, 2)).solve(b), b));
}

static void failures() {
    Sparse a = grid<Sparse>(6, -1);
    const VectorXd b = VectorXd::Random(36);
    Solver solver;
    VectorXd x = solver.solve(VectorXd());
    CHECK(solver.info() == Eigen::InvalidInput && mentions(solver, "call compute"));
    CHECK(solver.compute(Sparse(3, 4)).info() == Eigen::InvalidInput && mentions(solver, "3 by 4"));
    CHECK(solver.setOptions("metod = 'cg'").compute(a).info() == Eigen::InvalidInput && mentions(solver, "`method`"));

    x = solver.setOptions("method = 'cg'\npc = 'none'").compute(a).setMaxIterations(2).solve(b);
    CHECK(solver.info() == Eigen::NoConvergence && solver.iterations() == 2 && x.allFinite());
    Sparse first_is_hard(36, 20);
    first_is_hard.insert(0, 0) = 1;
    const Sparse partial = solver.solve(first_is_hard);
    CHECK(solver.info() == Eigen::NoConvergence);
    x = solver.solveWithGuess(b, VectorXd::Zero(36).eval());
    CHECK(solver.info() == Eigen::NoConvergence);

    x = solver.setOptions("").setMaxIterations(-1).setTolerance(1e-30).solve(b);
    CHECK(solver.info() == Eigen::Success && solver.status() == KRYLITH_PRECISION_LIMIT && solves(a, x, b));

    // The earlier matrix must not be solved with in place of one that was refused.
    a.coeffRef(2, 2) = NAN;
    x = solver.factorize(a).solve(b);
    CHECK(solver.info() == Eigen::InvalidInput && mentions(solver, "row 3") && x.hasNaN());

    a.coeffRef(2, 2) = 0;
    CHECK(solver.setOptions("pc = 'jacobi'").compute(a).info() == Eigen::NumericalIssue && mentions(solver, "row 3"));
    a.coeffRef(2, 2) = 4;
    CHECK(solves(a, solver.setTolerance(1e-8).factorize(a).solve(b), b));
    a.coeffRef(2, 2) = 0;
    CHECK(solver.factorize(a).info() == Eigen::NumericalIssue);
    x = solver.solve(b);
    CHECK(solver.info() == Eigen::NumericalIssue && x.hasNaN());
}

int main() {
    each_form_of_solve<double, Eigen::ColMajor, int>(-0.5);
    each_form_of_solve<float, Eigen::RowMajor, long long>(-0.5f);
    each_form_of_solve<std::complex<double>, Eigen::RowMajor, int>({-0.5, 0.5});
    each_form_of_solve<std::complex<float>, Eigen::ColMajor, short>({-0.5f, 0.5f});
    one_triangle();
    expressions();
    sequences();
    further_inputs();
    failures();
    std::puts("Eigen ... ok");
}
