! The solver standing alone: ./solve [N]
program solve
  use subspace
  implicit none
  integer, parameter :: width = 32, wanted = 8
  real(c_double), allocatable :: a(:, :), x(:, :), y(:, :)
  real(c_double) :: values(width)
  integer(c_int) :: request = start
  integer :: n = 6000, i, j
  character(16) :: argument

  call get_command_argument(1, argument)
  if (argument /= "") read (argument, *) n
  allocate (a(n, n), x(n, width), y(n, width))
  do concurrent (j = 1:n, i = 1:n)
    a(i, j) = 1 / (1 + (abs(i - j) * 80d0 / n)**2)
  end do
  do concurrent (j = 1:width, i = 1:n)
    x(i, j) = cos(real(i, c_double) * j * j)
  end do

  call fhelium_begin("solve")
  do
    call subspace_step(request, n, width, wanted, 1d-10, x, y, values)
    if (request /= multiply) exit
    call dgemm("N", "N", n, width, n, 1d0, a, n, x, n, 0d0, y, n)
  end do
  call fhelium_end("solve")
  if (request /= converged) error stop "the solver failed"
  print "(a, f0.4)", "largest eigenvalue: ", values(width)
end program
