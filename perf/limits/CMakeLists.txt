plumb_library(limits
  SOURCES loop_choice.cpp machine_limits.cpp
  USES compute)

# As with the kernels, only these files may use instructions beyond the baseline. Their results
# are thrown away, so they alone may have a multiplication fused with its addition.
function(plumb_peak_loops source)
  target_sources(plumb_limits PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast;${ARGN}")
endfunction()

plumb_peak_loops(scalar.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plumb_peak_loops(avx2.cpp -mavx2 -mfma)
  plumb_peak_loops(avx512.cpp -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  plumb_peak_loops(avx_vnni.cpp -mavx2 -mfma -mavxvnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  plumb_peak_loops(neon.cpp -march=armv8.2-a+dotprod)
endif()
