! Arrays of any rank and stride reach the library, and those of another type than the matrix's are refused.
program types
  use, intrinsic :: iso_c_binding
  use krylith
  implicit none

  integer(c_int64_t), parameter :: n = 2, entries = 3, one = 1
  integer(c_int32_t), parameter :: starts(3) = [1, 3, 4], columns(3) = [1, 2, 2]
  real(c_double), parameter :: values(3) = [2, 1, 4], b(2, 2) = reshape([4, 8, 7, 4], [2, 2])
  real(c_double), parameter :: expected(2, 2) = reshape([1, 2, 3, 1], [2, 2])
  real(c_double) :: x(2, 2), load(2, 2)
  real(c_double) :: guess(2, 2) = reshape([0.0, 2.5, 0.0, 1.0], [2, 2])
  real(c_double), pointer :: residuals(:)
  integer(c_int64_t) :: count
  real :: narrow(2)
  complex(c_float_complex) :: z(2)
  type(c_ptr) :: context, a, solver, history

  call ok(krylith_context_create("cpu"//c_null_char, 1, context))
  call refused(krylith_matrix_create_csr32(context, KRYLITH_DOUBLE, 1, n, n, entries, starts, columns, real(values), a))
  if (c_associated(a)) error stop "a matrix was made"
  call ok(krylith_matrix_create_csr32(context, KRYLITH_DOUBLE, 1, n, n, entries, starts, columns, values, a))
  call ok(krylith_solver_create(a, c_null_char, solver))

  narrow = 5
  call refused(krylith_solve(solver, n, [4.0, 8.0], narrow))
  call refused(krylith_solve_many(solver, KRYLITH_PLAIN, n, one, [4.0, 8.0], x=narrow))
  call refused(krylith_solver_set_null_space(solver, n, one, narrow))
  call refused(krylith_solver_set_near_null(solver, n, one, narrow))
  call refused(krylith_matrix_set_values(a, entries, real(values)))
  if (any(abs(narrow - 5) > 0)) error stop "x was changed"

  call ok(krylith_solve_many(solver, KRYLITH_PLAIN, n, n, b, x=x))
  call near(x, expected)
  x = 0
  call ok(krylith_solve_many(solver, KRYLITH_PLAIN, n, n, b, 2*expected, x))
  call near(x, expected)
  ! Rows have a stride, and an element stands for the items from it on.
  load = transpose(b)
  x = 0
  call ok(krylith_solve(solver, n, load(1, :), x(1, :)))
  call ok(krylith_solve(solver, n, load(2, :), x(2, :)))
  call near(x, transpose(expected))
  x = 0
  call of_assumed_shape(load(1, :), x(1, :))
  call of_assumed_shape(load(2, :), x(2, :), guess(2, :))
  call ok(krylith_report_history(solver, count, history))
  call c_f_pointer(history, residuals, [count])
  if (abs(residuals(1) - 1/sqrt(65.0_c_double)) > 1e-7) error stop "another guess was used"
  call near(x, transpose(expected))
  load = b
  x = 0
  call ok(krylith_solve(solver, n, load(1, 2), x(1, 2)))
  call of_assumed_size(load, x)
  call near(x, expected)
  call krylith_solver_destroy(solver)
  call of_factors()
  call krylith_matrix_destroy(a)

  call ok(krylith_matrix_create_csr64(context, KRYLITH_COMPLEX_FLOAT, 1, n, n, entries, int(starts, c_int64_t), &
                                      int(columns, c_int64_t), cmplx(0, values, c_float_complex), a))
  call of_edges()
  call ok(krylith_solver_create(a, c_null_char, solver))
  call refused(krylith_solve(solver, n, [4.0, 8.0], narrow))
  call ok(krylith_solve(solver, n, [(4.0, 0.0), (8.0, 0.0)], z))
  if (any(abs(z - [(0, -1), (0, -2)]) > 1e-4)) error stop "a wrong complex solution"
  call krylith_solver_destroy(solver)
  call krylith_matrix_destroy(a)
  call krylith_context_destroy(context)
  print '(a)', "types ... ok"

contains

  ! A gradient has doubles, whatever the matrix's type.
  subroutine of_edges()
    integer(c_int64_t), parameter :: vertices = 3, first(3) = [1, 3, 5], ends(4) = [1, 2, 2, 3]
    real(c_double), parameter :: signs(4) = [-1, 1, -1, 1], points(3) = [0, 1, 2]
    call ok(krylith_solver_create(a, "pc = 'ams'"//c_null_char, solver))
    call ok(krylith_solver_set_gradient(solver, 1, n, vertices, 2*n, first, ends, signs))
    call ok(krylith_solver_set_coordinates(solver, vertices, 1, points))
    call ok(krylith_solve(solver, n, [(4.0, 0.0), (8.0, 0.0)], z))
    if (any(abs(z - [(0, -1), (0, -2)]) > 1e-3)) error stop "a wrong solution on edges"
    call krylith_solver_destroy(solver)
  end subroutine

  subroutine of_factors()
    real(c_double), parameter :: whole(2, 2) = reshape([2, 0, 1, 4], [2, 2])
    real(c_double) :: sign, logarithm, condition, diagonal(2), row_scales(2), column_scales(2), scaled(2, 2)
    real(c_double) :: l(2, 2), d(2, 2), u(2, 2)
    integer(c_int64_t) :: row_order(2), column_order(2), positive, negative, zero
    call ok(krylith_factors_create(a, c_null_char, solver))
    call refused(krylith_factors_slogdet(solver, narrow(1), logarithm))
    call refused(krylith_factors_inverse_diagonal(solver, n, narrow))
    call refused(krylith_factors_solve_triangle(solver, KRYLITH_LOWER, KRYLITH_PLAIN, n, one, [4.0, 8.0], narrow))
    call ok(krylith_solve_many(solver, KRYLITH_PLAIN, n, n, b, x=x))
    call near(x, expected)
    call ok(krylith_factors_slogdet(solver, sign, logarithm))
    call ok(krylith_factors_condition(solver, condition))
    call ok(krylith_factors_inverse_diagonal(solver, n, diagonal))
    if (any(abs([sign*exp(logarithm), condition, diagonal] - [8.0, 2.5, 0.5, 0.25]) > 1e-7)) error stop "a wrong number"
    if (krylith_factors_inertia(solver, positive, negative, zero) /= KRYLITH_INVALID_INPUT) error stop "an inertia"

    call copy_dense(KRYLITH_LOWER, l)
    call copy_dense(KRYLITH_DIAGONAL, d)
    call copy_dense(KRYLITH_UPPER, u)
    call ok(krylith_factors_orders(solver, 1, n, row_order, column_order))
    call ok(krylith_factors_scales(solver, n, row_scales, column_scales))
    scaled = spread(row_scales, 2, 2)*whole*spread(column_scales, 1, 2)
    call near(matmul(l, matmul(d, u)), scaled(row_order, column_order))
    call ok(krylith_factors_solve_triangle(solver, KRYLITH_UPPER, KRYLITH_TRANSPOSE, n, n, b, x))
    call near(matmul(transpose(u), x), b)
    call krylith_solver_destroy(solver)
  end subroutine

  subroutine copy_dense(factor, dense)
    integer(c_int), intent(in) :: factor
    real(c_double), intent(out) :: dense(2, 2)
    integer(c_int64_t) :: stored, first(3), places(4), row
    real(c_double) :: items(4)
    call ok(krylith_factors_entries(solver, factor, stored))
    call ok(krylith_factors_copy_csr64(solver, factor, 1, n, stored, first, places, items))
    dense = 0
    do row = 1, n
      dense(row, places(first(row):first(row + 1) - 1)) = items(first(row):first(row + 1) - 1)
    end do
  end subroutine

  subroutine of_assumed_size(right, solution)
    real(c_double), intent(in) :: right(*)
    real(c_double) :: solution(*)
    call ok(krylith_solve(solver, n, right, solution))
  end subroutine

  subroutine of_assumed_shape(right, solution, start)
    real(c_double), intent(in) :: right(:)
    real(c_double) :: solution(:)
    real(c_double), intent(in), optional :: start(:)
    call ok(krylith_solve_many(solver, KRYLITH_PLAIN, n, one, right, start, solution))
  end subroutine

  subroutine ok(status)
    integer(c_int), intent(in) :: status
    if (status == KRYLITH_OK) return
    print '(a)', krylith_string(krylith_message())
    error stop
  end subroutine

  subroutine refused(status)
    integer(c_int), intent(in) :: status
    if (status /= KRYLITH_INVALID_INPUT) error stop "an array of another type was taken"
    if (index(krylith_string(krylith_message()), "an array of real(c_float)") /= 1) error stop "no type is named"
  end subroutine

  subroutine near(found, wanted)
    real(c_double), intent(in) :: found(:, :), wanted(:, :)
    if (any(abs(found - wanted) > 1e-7)) error stop "a wrong solution"
  end subroutine

end program
