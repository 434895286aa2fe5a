! The largest eigenvalues of a symmetric matrix, by subspace iteration with reverse communication:
! the solver never sees the matrix, and returns to its caller for each product.
module subspace
  use, intrinsic :: iso_c_binding, only: c_double, c_int
  use fhelium_trace
  implicit none
  integer(c_int), parameter :: start = 0, multiply = 1, converged = 2, failed = 3

contains

  ! Call it with request = start and any x of full rank. While it sets request = multiply, compute
  ! y = A x and call it again. `values` ascend, and the last `wanted` of them converge.
  subroutine subspace_step(request, n, width, wanted, tolerance, x, y, values) bind(c)
    integer(c_int), intent(inout) :: request
    integer(c_int), value :: n, width, wanted
    real(c_double), value :: tolerance
    real(c_double), intent(inout) :: x(n, width), y(n, width), values(width)
    real(c_double) :: former(width)
    integer :: info

    if (request == multiply) then
      former = values
      call rayleigh_ritz(x, y, values, info)
      associate (change => abs(values - former) / abs(values(width)))
        if (all(change(width - wanted + 1:) < tolerance)) request = converged
      end associate
      if (info /= 0) request = failed
    else
      values = 0
      request = multiply
    end if
    if (request == multiply) then
      call orthonormalise(x, info)
      if (info /= 0) request = failed
    end if
  end subroutine

  ! The eigenvalues of x' y. The new x is y, rotated onto their vectors.
  subroutine rayleigh_ritz(x, y, values, info)
    real(c_double), contiguous, intent(inout) :: x(:, :), y(:, :), values(:)
    integer, intent(out) :: info
    real(c_double) :: small(size(x, 2), size(x, 2)), work(64 * size(x, 2))
    integer :: n, width

    call fhelium_begin("rayleigh_ritz")
    n = size(x, 1)
    width = size(x, 2)
    call dgemm("T", "N", width, width, n, 1d0, x, n, y, n, 0d0, small, width)
    call dsyev("V", "U", width, small, width, values, work, size(work), info)
    call dgemm("N", "N", n, width, width, 1d0, y, n, small, width, 0d0, x, n)
    call fhelium_end("rayleigh_ritz")
  end subroutine

  subroutine orthonormalise(x, info)
    real(c_double), contiguous, intent(inout) :: x(:, :)
    integer, intent(out) :: info
    real(c_double) :: gram(size(x, 2), size(x, 2))
    integer :: n, width

    call fhelium_begin("orthonormalise")
    n = size(x, 1)
    width = size(x, 2)
    call dsyrk("U", "T", width, n, 1d0, x, n, 0d0, gram, width)
    call dpotrf("U", width, gram, width, info)
    call dtrsm("R", "U", "N", "N", n, width, 1d0, gram, width, x, n)
    call fhelium_end("orthonormalise")
  end subroutine
end module
