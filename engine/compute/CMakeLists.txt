plumb_library(compute
  SOURCES device.cpp logit_blocks.cpp page_tables.cpp rounded_blocks.cpp weight_floor.cpp
          cpu/attention.cpp cpu/cpu_device.cpp cpu/definitions.cpp cpu/elementwise.cpp
          cpu/host_routes.cpp cpu/kernel_sets.cpp cpu/matmul.cpp cpu/packed_matrix.cpp
          cpu/scalar_kernels.cpp cpu/recurrence.cpp cpu/self_test.cpp cpu/indexer.cpp
          cpu/attention_spans.cpp cpu/panel_tasks.cpp
          selftest/attention.cpp selftest/copies.cpp selftest/experts.cpp selftest/logits.cpp
          selftest/operations.cpp selftest/products.cpp selftest/recurrence.cpp selftest/seeded.cpp
          selftest/sparse.cpp selftest/streams.cpp
  USES model platform)

# Only these files may use instructions beyond the baseline; they are chosen at run time.
function(plumb_kernel_set source)
  target_sources(plumb_compute PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plumb_kernel_set(cpu/simd/avx2.cpp -mavx2 -mfma -mf16c)
  plumb_kernel_set(cpu/simd/avx512.cpp -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  plumb_kernel_set(cpu/simd/avx_vnni.cpp -mavx2 -mfma -mf16c -mavxvnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  plumb_kernel_set(cpu/simd/neon.cpp -march=armv8.2-a+dotprod)
  plumb_kernel_set(cpu/simd/neon_plain.cpp -march=armv8-a)
endif()

add_subdirectory(vulkan)
