program main
  use fhelium_trace
  call fhelium_begin("solve")
  call fhelium_end("solve")
end program
