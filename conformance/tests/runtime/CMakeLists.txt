plumb_tests(compute SOURCES attention_test.cpp definitions_test.cpp matmul_test.cpp spirv_test.cpp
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
plumb_tests(runtime
  SOURCES architectures_test.cpp engine_test.cpp group_test.cpp verdicts_test.cpp
  USES plumb_conformance)

# The embedded suite, a test for each model.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fixtures/suite.json)
file(READ ${PROJECT_SOURCE_DIR}/fixtures/suite.json suite)
string(JSON count LENGTH ${suite} models)
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  string(JSON model MEMBER ${suite} models ${index})
  add_test(NAME conform.${model} COMMAND plumb conform --filter ${model}/)
  set_tests_properties(conform.${model} PROPERTIES LABELS quick TIMEOUT 900)
endforeach()

# The same program on processors with less: the first x86-64, and AVX without AVX2.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND NOT PLUMB_SANITIZE)
  foreach(cpu qemu64 SandyBridge Haswell)
    add_test(NAME emulated.${cpu} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../support/emulate ${cpu}
      $<TARGET_FILE:plumb> conform --filter llama3-q4_0/fast/same-bits/other-machines)
    set_tests_properties(emulated.${cpu} PROPERTIES LABELS emulated SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endif()
