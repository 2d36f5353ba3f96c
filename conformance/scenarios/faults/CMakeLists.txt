plumb_tests(faults
  SOURCES allocations.cpp folder_state.cpp injection.cpp models.cpp sweep.cpp system_calls.cpp
    command_line_test.cpp load_test.cpp pull_test.cpp write_test.cpp
  USES plumb_cli plumb_test_hub LABEL thorough)
# The linker takes this program's copies of the standard templates, and runs them millions of times.
target_compile_options(faults_tests PRIVATE -O1)
# Inlined into its callers, operator delete looks to g++ like a mismatched free().
set_source_files_properties(allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# In this program alone, the linker sends these calls through system_calls.cpp. The last one starts
# a std::thread.
set(wrapped close curl_easy_init curl_slist_append fsync mmap64 open64 pread64 pwrite64 read rename
  symlink write _ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(faults_tests PRIVATE ${wrapped})
