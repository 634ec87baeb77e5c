! Solves Bratu's problem, -u'' = exp(u) on (0, 1) with u = 0 at both ends, by Newton's method. The Jacobian is never
! formed: a callback applies it, and the constant Laplacian preconditions it.
!   gfortran $(pkg-config --variable=includedir krylith)/krylith.f90 newton.f90 $(pkg-config --libs krylith)
!   mpirun -n 3 ./a.out
module bratu
  use, intrinsic :: iso_fortran_env, only: error_unit
  use krylith
  implicit none

  integer(c_int64_t), parameter :: points = 199
  real(c_double), parameter :: h = 1.0_c_double/(points + 1)

  type :: problem
    integer(c_int64_t) :: first, rows
    real(c_double), allocatable :: u(:)
    ! Has the points before and after this rank's as its ghosts.
    type(c_ptr) :: ghosted
  end type

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == KRYLITH_OK) return
    write (error_unit, '(2a)') "krylith: ", krylith_string(krylith_message())
    error stop
  end subroutine

  ! -x'' at this rank's points.
  function laplacian(own, x) result(image)
    type(problem), intent(in) :: own
    type(c_ptr), intent(in) :: x
    real(c_double) :: image(own%rows), line(0:own%rows + 1)
    real(c_double), pointer :: entries(:)
    call check(krylith_vector_copy(own%ghosted, x))
    call check(krylith_vector_update_ghosts(own%ghosted, KRYLITH_FORWARD))
    call check(krylith_vector_entries(own%ghosted, entries))
    line = [entries(own%rows + 1), entries(:own%rows), entries(own%rows + 2)]
    if (own%first == 0) line(0) = 0
    if (own%first + own%rows == points) line(own%rows + 1) = 0
    image = (2*line(1:own%rows) - line(:own%rows - 1) - line(2:))/h**2
  end function

  integer(c_int) function jacobian(data, x, y) bind(c)
    type(c_ptr), value :: data, x, y
    type(problem), pointer :: own
    real(c_double), pointer :: input(:), output(:)
    call c_f_pointer(data, own)
    call check(krylith_vector_entries(x, input))
    call check(krylith_vector_entries_writable(y, output))
    output(:own%rows) = laplacian(own, x) - exp(own%u)*input(:own%rows)
    jacobian = 0
  end function

  ! From a 2 by 2 block for each interval, whose nodes 0 and points + 1 are fixed.
  type(c_ptr) function laplacian_matrix(context, own) result(matrix)
    type(c_ptr), intent(in) :: context
    type(problem), intent(in) :: own
    real(c_double), parameter :: block(2, 2) = reshape([1, -1, -1, 1], [2, 2])/h**2
    integer(c_int64_t), parameter :: two = 2
    integer(c_int64_t) :: left, nodes(2)
    type(c_ptr) :: assembly
    call check(krylith_assembly_create(context, KRYLITH_DOUBLE, 1, 1, ior(KRYLITH_COLUMN_MAJOR, KRYLITH_SKIP_MARKED), &
                                       own%rows, own%rows, assembly))
    do left = merge(own%first, own%first + 1, own%first == 0), own%first + own%rows
      nodes = [left, mod(left + 1, points + 1)]
      call check(krylith_assembly_add_block(assembly, two, nodes, two, nodes, block))
    end do
    call check(krylith_assembly_finish_matrix(assembly, matrix))
    call krylith_assembly_destroy(assembly)
  end function

end module

program newton
  use bratu
  implicit none

  ! The solution of theta = sqrt(2) cosh(theta/4), which the exact u depends on.
  real(c_double), parameter :: theta = 1.5171645990507545_c_double
  character(*), parameter :: options = "pc = 'amg'"//c_new_line//"rtol = 1e-6"//c_null_char
  type(problem), target :: own
  real(c_double), allocatable, target :: residuals(:)
  type(c_ptr) :: context, u, residual, step, matrix, solver
  integer(c_int) :: rank, iteration
  integer(c_int64_t) :: ends(2), k
  real(c_double) :: norm, error

  call check(krylith_context_create_world(threads=0, out=context))
  call check(krylith_context_ranks(context, rank))
  call check(krylith_context_share_rows(context, points, 1, own%first, own%rows))
  ends = [max(own%first, 1_c_int64_t), min(own%first + own%rows + 1, points)]
  call check(krylith_vector_create_ghosted(context, KRYLITH_DOUBLE, 1, own%rows, 2_c_int64_t, ends, own%ghosted))

  allocate (own%u(own%rows), residuals(own%rows), source=0.0_c_double)
  call check(krylith_vector_wrap(context, KRYLITH_DOUBLE, own%rows, own%u, u))
  call check(krylith_vector_wrap(context, KRYLITH_DOUBLE, own%rows, residuals, residual))
  call check(krylith_vector_create_like(u, step))

  call check(krylith_solver_create_matrix_free(context, KRYLITH_DOUBLE, own%rows, jacobian, data=c_loc(own), &
                                               options=options, out=solver))
  matrix = laplacian_matrix(context, own)
  call check(krylith_solver_set_pc_matrix(solver, matrix))

  do iteration = 0, 5
    residuals(:) = laplacian(own, u) - exp(own%u)
    call check(krylith_vector_norm(residual, KRYLITH_NORM_INF, norm))
    if (rank == 0) print '(a, i0, a, es8.1)', "step ", iteration, ": residual ", norm
    if (norm < 1e-9) exit
    call check(krylith_vector_fill(step, 0.0_c_double))
    call check(krylith_solve_vector(solver, KRYLITH_PLAIN, residual, step))
    call check(krylith_vector_axpy(u, -1.0_c_double, step))
    ! The Jacobian has changed with u.
    call check(krylith_solver_update(solver, c_null_ptr, c_null_ptr, KRYLITH_KEEP))
  end do

  residuals(:) = own%u + 2*log(cosh(([(own%first + k, k=1, own%rows)]*h - 0.5_c_double)*theta/2)/cosh(theta/4))
  call check(krylith_vector_norm(residual, KRYLITH_NORM_INF, error))
  if (rank == 0) print '(a, es8.1)', "largest error: ", error
  if (.not. (norm < 1e-9 .and. error < 1e-6)) error stop

  call krylith_solver_destroy(solver)
  call krylith_matrix_destroy(matrix)
  call krylith_vector_destroy(step)
  call krylith_vector_destroy(residual)
  call krylith_vector_destroy(u)
  call krylith_vector_destroy(own%ghosted)
  call krylith_context_destroy(context)
end program
