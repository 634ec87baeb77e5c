! What the module adds to the newer functions: typed coefficients, pointers and memory, optional arguments, callbacks.
module watching
  use krylith
  implicit none
contains
  integer(c_int) function stop_at_once(data, iteration, relative_residual, x) bind(c)
    type(c_ptr), value :: data, x
    integer(c_int64_t), value :: iteration
    real(c_double), value :: relative_residual
    if (c_associated(data) .or. c_associated(x) .or. .not. relative_residual < 1) error stop "wrong arguments"
    stop_at_once = int(iteration)
  end function
end module

program foundations
  use watching
  implicit none

  integer(c_int64_t), parameter :: one = 1, two = 2, four = 4
  type(c_ptr) :: context, x, z, grid, field, assembly, a, solver
  real(c_double), target :: memory(4) = [1, 2, 3, 4]
  real(c_double) :: results(2)
  real(c_float), pointer :: narrow(:)
  complex(c_double_complex) :: product
  complex(c_double_complex), pointer :: entries(:)
  integer(c_int32_t), target :: points(0:4, 0:3)
  integer(c_int64_t) :: total(1), k

  call check(krylith_context_create(threads=1, out=context))
  call refused(krylith_vector_wrap(context, KRYLITH_FLOAT, four, memory, x), "an array of real(c_double)")
  call refused(krylith_vector_wrap(context, KRYLITH_DOUBLE, two, memory(::2), x), "must be contiguous")
  call check(krylith_vector_wrap(context, KRYLITH_DOUBLE, four, memory, x))
  call refused(krylith_vector_scale(x, 2.0), "`y` has real(c_double)")
  call refused(krylith_vector_scale(context, 2.0_c_double), "`y` is a KrylithContext")
  call refused(krylith_vector_entries(x, narrow), "an array of real(c_float)")
  call check(krylith_vector_scale(x, 2.0_c_double))
  call check(krylith_reduce_vectors(context, KRYLITH_DOUBLE, two, [KRYLITH_SUM, KRYLITH_MAXIMUM], [x, x], &
                                    results=results))
  if (any(nint([memory, results]) /= [2, 4, 6, 8, 20, 8])) error stop "wrong real entries"

  call check(krylith_vector_create_ghosted(context, KRYLITH_COMPLEX_DOUBLE, 1, two, one, [two], z))
  call check(krylith_vector_entries_writable(z, entries))
  entries = [(1, 0), (0, 2), (0, 0)]
  call check(krylith_vector_update_ghosts(z, KRYLITH_FORWARD))
  call check(krylith_vector_dot(z, z, product))
  call check(krylith_vector_entries(z, entries))
  if (abs(product - 5) + abs(entries(3) - (0, 2)) > 0) error stop "wrong complex entries"

  points = 0
  points(1:3, 1:2) = reshape([1, 2, 3, 4, 5, 6], [3, 2])
  call check(krylith_grid_create(context, KRYLITH_COLUMN_MAJOR, 2, [one + two, two], [one, one], [1, 0], out=grid))
  call check(krylith_field_create(grid, KRYLITH_INT32, size(points, kind=c_int64_t), points, field))
  call check(krylith_field_exchange(field))
  call check(krylith_reduce_fields(context, KRYLITH_INT64, one, [KRYLITH_SUM], [field], KRYLITH_ALL_RANKS, one, total))
  if (any(points(:, 2) /= [6, 4, 5, 6, 4]) .or. any(points(:, 0) /= 0) .or. total(1) /= 21) error stop "wrong grid"

  ! A block of the wrong type is not silently missing from the matrix.
  call check(krylith_assembly_create(context, KRYLITH_DOUBLE, 1, 1, KRYLITH_COLUMN_MAJOR, four, four, assembly))
  call refused(krylith_assembly_add_block(assembly, one, [one], one, [one], [1.0]), "an array of real(c_float)")
  call refused(krylith_assembly_finish_matrix(assembly, a), "an array of real(c_float)")
  do k = 1, 4
    call check(krylith_assembly_add_block(assembly, one, [k], one, [k], [real(k, c_double)]))
  end do
  call check(krylith_assembly_finish_matrix(assembly, a))
  call check(krylith_solver_create(a, "method = 'cg'"//c_new_line//"pc = 'none'"//c_null_char, solver))
  call check(krylith_solver_set_monitor(solver, 0, stop_at_once, c_null_ptr))
  if (krylith_solve(solver, four, real([1, 1, 1, 1], c_double), memory) /= KRYLITH_NOT_SOLVED) error stop "not stopped"
  call check(krylith_solver_set_monitor(solver, 0, data=c_null_ptr))
  call check(krylith_solve(solver, four, real([1, 1, 1, 1], c_double), memory))
  if (abs(memory(4) - 0.25) > 1e-8) error stop "wrong solution"
  print '(a)', "Fortran's foundations ... ok"

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= KRYLITH_OK) error stop krylith_string(krylith_message())
  end subroutine

  subroutine refused(status, words)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: words
    if (status /= KRYLITH_INVALID_INPUT) error stop "not refused: "//words
    if (index(krylith_string(krylith_message()), words) == 0) error stop krylith_string(krylith_message())
  end subroutine

end program
