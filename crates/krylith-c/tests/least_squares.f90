! The solution of least norm of 3 x + 4 y = 25.
program least_squares
  use krylith
  implicit none

  integer(c_int64_t), parameter :: default = 0, one = 1, two = 2
  real(c_double), parameter :: zero = 0, tolerance = 1e-10_c_double
  type(c_ptr) :: context, a, b, x
  real(c_double), target :: load(1) = 25, solution(2) = 0
  real(c_double) :: estimate
  integer(c_int) :: istop

  call check(krylith_context_create(threads=1, out=context))
  call check(krylith_matrix_create_coo32(context, KRYLITH_DOUBLE, 1, one, two, two, [1, 1], [1, 2], &
                                         [3.0_c_double, 4.0_c_double], a))
  call check(krylith_vector_wrap(context, KRYLITH_DOUBLE, one, load, b))
  call check(krylith_vector_wrap(context, KRYLITH_DOUBLE, two, solution, x))
  call check(krylith_lstsq(a, count=one, b=[b], x=[x], error_estimate=estimate))
  if (any(abs(solution - [3, 4]) > tolerance) .or. estimate > tolerance) error stop "lstsq is wrong"
  solution = 0
  call check(krylith_lsqr(a, b, x, zero, tolerance, tolerance, zero, default, istop))
  if (any(abs(solution - [3, 4]) > tolerance) .or. istop /= 1) error stop "lsqr is wrong"

  call krylith_vector_destroy(x)
  call krylith_vector_destroy(b)
  call krylith_matrix_destroy(a)
  call krylith_context_destroy(context)
contains
  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= KRYLITH_OK) error stop krylith_string(krylith_message())
  end subroutine
end program
