# find_package(fhelium_trace) gives two targets to link with:
#   fhelium_trace::fhelium_trace   for C, C++ and Fortran 77
#   fhelium_trace::fortran         the same, and the module; only if Fortran is enabled by then

get_filename_component(_fhelium_package "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET fhelium_trace::fhelium_trace)
  add_library(fhelium_trace::fhelium_trace SHARED IMPORTED GLOBAL)
  set_target_properties(fhelium_trace::fhelium_trace PROPERTIES
    IMPORTED_LOCATION "${_fhelium_package}/lib/libfhelium_trace.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_fhelium_package}/include")
endif()

# A compiled module suits only one compiler, so the project's own builds it.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET fhelium_trace::fortran)
  add_library(fhelium_trace_fortran STATIC "${_fhelium_package}/include/fhelium_trace.f90")
  set_target_properties(fhelium_trace_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY "${CMAKE_BINARY_DIR}/fhelium_trace"
    POSITION_INDEPENDENT_CODE ON)
  target_include_directories(fhelium_trace_fortran PUBLIC "${CMAKE_BINARY_DIR}/fhelium_trace")
  target_link_libraries(fhelium_trace_fortran PUBLIC fhelium_trace::fhelium_trace)
  add_library(fhelium_trace::fortran ALIAS fhelium_trace_fortran)
endif()

unset(_fhelium_package)
