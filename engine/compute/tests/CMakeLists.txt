plumb_tests(compute
  SOURCES attention_test.cpp definitions_test.cpp logit_blocks_test.cpp matmul_test.cpp
          rounded_blocks_test.cpp spirv_test.cpp
  USES plumb_vulkan)
plumb_tests(kernel_sets SOURCES kernel_sets_test.cpp USES plumb_compute)
# Few processors and no emulator have AVX-VNNI, but AVX-512 has its instruction in another encoding.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND NOT PLUMB_SANITIZE)
  set(twin ${PROJECT_SOURCE_DIR}/engine/compute/cpu/simd/avx_vnni.cpp)
  target_sources(compute_tests PRIVATE ${twin})
  target_compile_definitions(compute_tests PRIVATE PLUMB_VNNI_TWIN)
  set_source_files_properties(${twin} PROPERTIES
    COMPILE_OPTIONS "-O2;-mavx2;-mfma;-mf16c"
    COMPILE_DEFINITIONS "SIMD_NAMESPACE=vnni_twin;SIMD_KERNELS=vnni_twin_kernels;SIMD_ENCODING=\"evex\"")
endif()
