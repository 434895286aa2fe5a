! Regions for Fortran. Compile this file with your program, and link with libfhelium_trace:
! `fhelium-trace config --fortran --libs` prints both. fhelium_trace.h describes the procedures.
!
! Fortran 77 needs no module: it calls fhelium_begin(name) and fhelium_end(name) as externals.
module fhelium_trace
  use, intrinsic :: iso_c_binding, only: c_double, c_intptr_t
  implicit none
  private
  public :: fhelium_begin, fhelium_end
  public :: fhelium_handle, fhelium_make_handle, fhelium_enter, fhelium_leave

  ! The kind of a handle: integer(fhelium_handle) :: step
  integer, parameter :: fhelium_handle = c_intptr_t

  interface fhelium_begin
    subroutine fhelium_begin_with(name, key, flops, bytes, stream, host_only)
      import :: c_double, c_intptr_t
      character(*), intent(in) :: name
      character(*), intent(in), optional :: key
      real(c_double), intent(in), optional :: flops, bytes
      integer(c_intptr_t), intent(in), optional :: stream
      logical, intent(in), optional :: host_only
    end subroutine
  end interface

  interface
    subroutine fhelium_end(name)
      character(*), intent(in) :: name
    end subroutine

    function fhelium_make_handle(name, key, flops, bytes, stream, host_only) result(handle)
      import :: c_double, c_intptr_t
      character(*), intent(in) :: name
      character(*), intent(in), optional :: key
      real(c_double), intent(in), optional :: flops, bytes
      integer(c_intptr_t), intent(in), optional :: stream
      logical, intent(in), optional :: host_only
      integer(c_intptr_t) :: handle
    end function

    subroutine fhelium_enter(handle)
      import :: c_intptr_t
      integer(c_intptr_t), intent(in) :: handle
    end subroutine

    subroutine fhelium_leave(handle)
      import :: c_intptr_t
      integer(c_intptr_t), intent(in) :: handle
    end subroutine
  end interface
end module
