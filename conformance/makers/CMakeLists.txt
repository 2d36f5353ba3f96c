# libllama's structs change between builds, so this is compiled against the user's own headers.
# Name its installation with -DCMAKE_PREFIX_PATH, or with -DPLUMB_LLAMA_ROOT.
find_path(LLAMA_INCLUDE_FOLDER llama.h HINTS ${PLUMB_LLAMA_ROOT}/include)
set(llama_libraries "")
foreach(name llama ggml ggml-base)
  find_library(LLAMA_LIBRARY_${name} ${name} HINTS ${PLUMB_LLAMA_ROOT}/lib)
  list(APPEND llama_libraries ${LLAMA_LIBRARY_${name}})
endforeach()
if(NOT LLAMA_INCLUDE_FOLDER OR llama_libraries MATCHES NOTFOUND OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(plumb-trace-llama trace_llama.cpp)
target_include_directories(plumb-trace-llama SYSTEM PRIVATE ${LLAMA_INCLUDE_FOLDER})
target_link_libraries(plumb-trace-llama PRIVATE ${llama_libraries})
# It may have been built with a newer C++ library, which it finds by itself.
target_link_options(plumb-trace-llama PRIVATE LINKER:--allow-shlib-undefined)
plumb_warnings(plumb-trace-llama)
set_target_properties(plumb-trace-llama PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
