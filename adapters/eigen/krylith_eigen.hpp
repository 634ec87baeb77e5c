// Krylith as a sparse solver for Eigen 3.4 and later, in C++14. Link with libkrylith.
//
//     krylith::SparseSolver<Eigen::SparseMatrix<double>> solver(A);
//     Eigen::VectorXd x = solver.solve(b);
//     if (solver.info() != Eigen::Success) std::cerr << solver.lastErrorMessage();

#ifndef KRYLITH_EIGEN_HPP
#define KRYLITH_EIGEN_HPP

#include <krylith.h>

#include <Eigen/IterativeLinearSolvers>
#include <Eigen/SparseCore>
#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace krylith {
namespace detail {

// Other scalar types do not compile.
template <typename Scalar> struct ScalarCode;
template <> struct ScalarCode<float> : std::integral_constant<int, KRYLITH_FLOAT> {};
template <> struct ScalarCode<double> : std::integral_constant<int, KRYLITH_DOUBLE> {};
template <> struct ScalarCode<std::complex<float>> : std::integral_constant<int, KRYLITH_COMPLEX_FLOAT> {};
template <> struct ScalarCode<std::complex<double>> : std::integral_constant<int, KRYLITH_COMPLEX_DOUBLE> {};

struct Destroy {
    void operator()(KrylithContext *context) const { krylith_context_destroy(context); }
    void operator()(KrylithMatrix *matrix) const { krylith_matrix_destroy(matrix); }
    void operator()(KrylithSolver *solver) const { krylith_solver_destroy(solver); }
};

template <typename Object> using Handle = std::unique_ptr<Object, Destroy>;

// Calls a function whose last argument receives a new object.
template <typename Object, typename Function, typename... Arguments>
KrylithStatus create(Handle<Object> &handle, Function function, Arguments... arguments) {
    Object *made = nullptr;
    const KrylithStatus status = function(arguments..., &made);
    handle.reset(made);
    return status;
}

inline auto csrFunction(std::int32_t) { return krylith_matrix_create_csr32; }
inline auto csrFunction(std::int64_t) { return krylith_matrix_create_csr64; }

// The matrix itself, or the Hermitian one that a triangle of it stands for.
template <typename Matrix>
const Matrix &whole(const Matrix &a, std::integral_constant<int, Eigen::Lower | Eigen::Upper>) {
    return a;
}

template <typename Matrix, int UpLo> auto whole(const Matrix &a, std::integral_constant<int, UpLo>) {
    using Sparse = Eigen::SparseMatrix<typename Matrix::Scalar, Eigen::RowMajor, typename Matrix::StorageIndex>;
    const Sparse stored = a;
    Sparse both;
    both = stored.template selfadjointView<UpLo>();
    return both;
}

// The forms of `solve`, for a solver and for its transposes. Derived has `solveColumns`.
template <typename Derived> class Solves : public Eigen::SparseSolverBase<Derived> {
public:
    // As `solve`, but the iteration starts from x0.
    template <typename Rhs, typename Guess>
    Eigen::SolveWithGuess<Derived, Rhs, Guess> solveWithGuess(const Eigen::MatrixBase<Rhs> &b, const Guess &x0) const {
        return {this->derived(), b.derived(), x0};
    }

    // Eigen calls the next three when it evaluates a solve.
    template <typename Rhs, typename Dest>
    void _solve_impl(const Eigen::MatrixBase<Rhs> &b, Eigen::MatrixBase<Dest> &x) const {
        x = this->derived().solveColumns(b, nullptr);
    }

    template <typename Rhs, typename Dest> void _solve_with_guess_impl(const Rhs &b, Dest &x) const {
        const typename Derived::Dense guess = x;
        x = this->derived().solveColumns(b, &guess);
    }

    // Eigen's own loop would let a later panel hide a failure.
    template <typename Rhs, typename Dest>
    void _solve_impl(const Eigen::SparseMatrixBase<Rhs> &b, Eigen::SparseMatrixBase<Dest> &x) const {
        using Sparse = Eigen::SparseMatrix<typename Derived::Scalar, Eigen::ColMajor, typename Dest::StorageIndex>;
        const Eigen::Index panel = 16;
        const Sparse right = b.derived();
        Sparse solution(right.rows(), right.cols());
        for (Eigen::Index first = 0; first < right.cols(); first += panel) {
            const Eigen::Index width = (std::min)(panel, right.cols() - first);
            const auto columns = this->derived().solveColumns(right.middleCols(first, width).toDense(), nullptr);
            solution.middleCols(first, width) = columns.sparseView();
            if (this->derived().info() != Eigen::Success) break;
        }
        x.derived() = solution;
    }

protected:
    // A solve before `compute` is reported by `info`.
    Solves() { this->m_isInitialized = true; }
    Solves(const Solves &) : Solves() {}
    Solves &operator=(const Solves &) { return *this; }
};

} // namespace detail

// Chooses a method and a preconditioner from the matrix, and verifies each solution.
//
// With Eigen::Lower or Eigen::Upper as UpLo, the matrix is Hermitian and only that triangle is read. The matrix is
// copied. Failures are reported by `info`, so check it after a solve too. One thread at a time may use a solver.
template <typename MatrixType_, int UpLo_ = Eigen::Lower | Eigen::Upper>
class SparseSolver : public detail::Solves<SparseSolver<MatrixType_, UpLo_>> {
public:
    using MatrixType = MatrixType_;
    using Scalar = typename MatrixType::Scalar;
    using RealScalar = typename MatrixType::RealScalar;
    using StorageIndex = typename MatrixType::StorageIndex;
    using Dense = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
    using Points = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    enum { UpLo = UpLo_, ColsAtCompileTime = Eigen::Dynamic, MaxColsAtCompileTime = Eigen::Dynamic };

    // What `transpose` and `adjoint` give. It refers to the solver.
    class Transposed : public detail::Solves<Transposed> {
    public:
        using MatrixType = MatrixType_;
        using Scalar = typename SparseSolver::Scalar;
        using StorageIndex = typename SparseSolver::StorageIndex;
        using Dense = typename SparseSolver::Dense;
        enum { ColsAtCompileTime = Eigen::Dynamic, MaxColsAtCompileTime = Eigen::Dynamic };

        Eigen::Index rows() const { return m_of.cols(); }
        Eigen::Index cols() const { return m_of.rows(); }
        Eigen::ComputationInfo info() const { return m_of.info(); }

    private:
        friend SparseSolver;
        friend detail::Solves<Transposed>;
        Transposed(const SparseSolver &of, KrylithOp op) : m_of(of), m_op(op) {}
        Dense solveColumns(const Dense &b, const Dense *guess) const { return m_of.solveColumns(b, guess, m_op); }

        const SparseSolver &m_of;
        KrylithOp m_op;
    };

    SparseSolver() = default;
    template <typename Input> explicit SparseSolver(const Eigen::SparseMatrixBase<Input> &a) { compute(a); }

    // Chooses and sets up anew.
    template <typename Input> SparseSolver &compute(const Eigen::SparseMatrixBase<Input> &a) {
        return analyzePattern(a).factorize(a);
    }

    // Starts a new sequence of matrices. The choice of a method needs values, so the work waits for `factorize`.
    template <typename Input> SparseSolver &analyzePattern(const Eigen::SparseMatrixBase<Input> &a) {
        m_solver.reset();
        takeShape(a.rows(), a.cols());
        return *this;
    }

    // Takes the values. After the first call the ordering or coarsening is kept, unless the pattern has changed.
    template <typename Input> SparseSolver &factorize(const Eigen::SparseMatrixBase<Input> &a) {
        if (!takeShape(a.rows(), a.cols()) || !takeEntries(a.derived())) return *this;
        if (m_solver) {
            check(krylith_solver_update(m_solver.get(), m_matrix.get(), nullptr, KRYLITH_REFRESH));
            // A solver that could not take the matrix, as for lack of memory, would go on to solve the earlier one.
            if (m_status != KRYLITH_OK && m_status != KRYLITH_NOT_SOLVED) m_solver.reset();
        } else {
            setUp();
        }
        return *this;
    }

    // Solve with the transpose or the conjugate transpose, from the same set-up: `solver.adjoint().solve(b)`.
    Transposed transpose() const { return {*this, KRYLITH_TRANSPOSE}; }
    Transposed adjoint() const { return {*this, KRYLITH_ADJOINT}; }

    // The tolerance on |b - A x| / |b|, in place of the options `rtol` and `atol`. It keeps the set-up.
    SparseSolver &setTolerance(double tolerance) {
        m_tolerance = tolerance;
        m_hasTolerance = true;
        return *this;
    }

    // The settings from here on discard a set-up, which the next `factorize` or solve then repeats.

    // The option `max_iters`; a negative number leaves it out.
    SparseSolver &setMaxIterations(Eigen::Index count) {
        return count == m_maxIterations ? *this : set(m_maxIterations, count);
    }

    // Options as TOML, such as "method = 'cg'\npc = 'amg'".
    SparseSolver &setOptions(std::string toml) { return set(m_options, std::move(toml)); }

    // Columns that the matrix maps to zero. The solution is orthogonal to them.
    SparseSolver &setNullSpace(Dense vectors) { return set(m_nullSpace, std::move(vectors)); }

    // Columns that the matrix nearly maps to zero, for multigrid.
    SparseSolver &setNearNullSpace(Dense vectors) { return set(m_nearNull, std::move(vectors)); }

    // A row for each node or each unknown, from which multigrid makes rigid-body modes.
    SparseSolver &setCoordinates(Points points) { return set(m_coordinates, std::move(points)); }

    // "cpu", "cuda" or "opencl", and the number of threads, with 0 for all cores. Call `compute` after it.
    SparseSolver &setDevice(std::string device, int threads = 0) {
        m_context.reset();
        m_matrix.reset();
        m_threads = threads;
        return set(m_device, std::move(device));
    }

    Eigen::Index rows() const { return m_size; }
    Eigen::Index cols() const { return m_size; }

    // How the last call ended. A solution at the limit of precision is a success; `status` tells it apart.
    Eigen::ComputationInfo info() const {
        switch (m_status) {
        case KRYLITH_OK:
        case KRYLITH_PRECISION_LIMIT:
            return Eigen::Success;
        case KRYLITH_INVALID_INPUT:
        case KRYLITH_UNSUPPORTED:
            return Eigen::InvalidInput;
        case KRYLITH_NOT_SOLVED:
            return report("reason") == "iteration_limit" || report("reason") == "stagnation" ? Eigen::NoConvergence
                                                                                             : Eigen::NumericalIssue;
        default:
            return Eigen::NumericalIssue;
        }
    }

    KrylithStatus status() const { return m_status; }

    // Why the status is not KRYLITH_OK. It counts rows from 1.
    const std::string &lastErrorMessage() const { return m_message; }

    // The iterations of the last solve, and its recomputed |b - A x| / |b|. With several columns they are the worst.
    Eigen::Index iterations() const {
        const double count = number("iterations");
        return std::isnan(count) ? 0 : static_cast<Eigen::Index>(count);
    }

    RealScalar error() const { return static_cast<RealScalar>(number("relative_residual")); }

    // Text from the last solve's report, by the keys of krylith_report_text. It is empty if there is none.
    std::string report(const char *key = "summary") const {
        const char *text = nullptr;
        return m_solver && krylith_report_text(m_solver.get(), key, &text) == KRYLITH_OK ? text : "";
    }

private:
    friend detail::Solves<SparseSolver>;

    template <typename Setting> SparseSolver &set(Setting &setting, Setting value) {
        setting = std::move(value);
        m_solver.reset();
        return *this;
    }

    bool check(KrylithStatus status) const {
        m_status = status;
        m_message = status == KRYLITH_OK ? "" : krylith_message();
        return status == KRYLITH_OK;
    }

    bool refuse(std::string message) const {
        m_status = KRYLITH_INVALID_INPUT;
        m_message = std::move(message);
        return false;
    }

    double number(const char *key) const {
        double value = std::numeric_limits<double>::quiet_NaN();
        if (m_solver) krylith_report_number(m_solver.get(), key, &value);
        return value;
    }

    bool takeShape(Eigen::Index height, Eigen::Index width) {
        m_matrix.reset();
        if (height != m_size) m_solver.reset();
        m_size = height;
        if (height == width) return check(KRYLITH_OK);
        return refuse("the matrix is " + std::to_string(height) + " by " + std::to_string(width) +
                      ", but must be square");
    }

    template <typename Input> bool takeEntries(const Input &a) {
        using Index = std::conditional_t<sizeof(StorageIndex) <= 4, std::int32_t, std::int64_t>;
        if (!m_context && !check(detail::create(m_context, krylith_context_create, m_device.c_str(), m_threads))) {
            return false;
        }
        Eigen::SparseMatrix<Scalar, Eigen::RowMajor, Index> csr = detail::whole(a, std::integral_constant<int, UpLo>());
        csr.makeCompressed();
        return check(detail::create(m_matrix, detail::csrFunction(Index()), m_context.get(),
                                    detail::ScalarCode<Scalar>::value, 0, m_size, m_size, csr.nonZeros(),
                                    csr.outerIndexPtr(), csr.innerIndexPtr(), csr.valuePtr()));
    }

    bool setUp() const {
        const std::string limit = m_maxIterations < 0 ? "" : "max_iters = " + std::to_string(m_maxIterations) + "\n";
        if (!check(detail::create(m_solver, krylith_solver_create, m_matrix.get(), (limit + m_options).c_str()))) {
            return false;
        }
        if (giveVectors(krylith_solver_set_null_space, m_nullSpace) &&
            giveVectors(krylith_solver_set_near_null, m_nearNull) && giveCoordinates()) {
            return check(krylith_solver_set_up(m_solver.get()));
        }
        // It must not be used without one of its inputs.
        m_solver.reset();
        return false;
    }

    template <typename Function> bool giveVectors(Function give, const Dense &vectors) const {
        return vectors.cols() == 0 || check(give(m_solver.get(), vectors.rows(), vectors.cols(), vectors.data()));
    }

    bool giveCoordinates() const {
        const int dimension = static_cast<int>(m_coordinates.cols());
        return dimension == 0 || check(krylith_solver_set_coordinates(m_solver.get(), m_coordinates.rows(), dimension,
                                                                      m_coordinates.data()));
    }

    bool prepare(const Dense &b, const Dense *guess) const {
        if (!m_matrix) {
            // The reason why `compute` failed is worth more than this one.
            return info() == Eigen::Success && refuse("there is no matrix: call compute or factorize before solve");
        }
        if (guess && (guess->rows() != b.rows() || guess->cols() != b.cols())) {
            return refuse("the guess has another shape than b");
        }
        if (!m_solver && !setUp()) return false;
        return !m_hasTolerance || check(krylith_solver_set_tolerances(m_solver.get(), m_tolerance, 0));
    }

    // If the iteration fails, this is its best iterate. If nothing ran, it is NaN.
    Dense solveColumns(const Dense &b, const Dense *guess, KrylithOp op = KRYLITH_PLAIN) const {
        Dense x = Dense::Constant(m_size, b.cols(), std::numeric_limits<RealScalar>::quiet_NaN());
        if (prepare(b, guess)) {
            const Scalar *start = guess ? guess->data() : nullptr;
            check(krylith_solve_many(m_solver.get(), op, b.rows(), b.cols(), b.data(), start, x.data()));
        }
        return x;
    }

    std::string m_device = "cpu";
    int m_threads = 0;
    std::string m_options;
    Eigen::Index m_maxIterations = -1;
    double m_tolerance = 0;
    bool m_hasTolerance = false;
    Dense m_nullSpace;
    Dense m_nearNull;
    Points m_coordinates;

    Eigen::Index m_size = 0;
    detail::Handle<KrylithContext> m_context;
    detail::Handle<KrylithMatrix> m_matrix;
    mutable detail::Handle<KrylithSolver> m_solver;
    mutable KrylithStatus m_status = KRYLITH_OK;
    mutable std::string m_message;
};

} // namespace krylith

#endif
