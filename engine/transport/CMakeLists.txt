# Nodes must agree on all that decides bits and messages, so they compare a hash of that source.
file(GLOB_RECURSE deciding CONFIGURE_DEPENDS
  ../quant/* ../compute/* ../transport/* ../runtime/* ../cluster/*
  ../base/portable_math.* ../model/blocks/*
  ../model/rope.* ../model/config.* ../model/tensor_spec.* ../model/row_order.h
  ../model/tensor.* ../model/hadamard.*)
list(FILTER deciding INCLUDE REGEX "\\.(h|cpp|inc|comp|glsl)$")
list(FILTER deciding EXCLUDE REGEX "/tests/[^/]*$")
set(name_source ${CMAKE_CURRENT_BINARY_DIR}/build_name.cpp)
add_custom_command(OUTPUT ${name_source}
  COMMAND ${CMAKE_COMMAND} -DOUT=${name_source} -DVERSION=${PROJECT_VERSION} "-DFILES=${deciding}"
          -P ${PROJECT_SOURCE_DIR}/cmake/BuildName.cmake
  DEPENDS ${deciding} ${PROJECT_SOURCE_DIR}/cmake/BuildName.cmake
  COMMENT "Naming the build" VERBATIM)
set_source_files_properties(${name_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

plumb_library(transport
  SOURCES address.cpp chunk_cache.cpp cluster_key.cpp emulated_link.cpp frame.cpp group.cpp
          in_process.cpp link_model.cpp link_probe.cpp mesh.cpp mesh_arrivals.cpp mesh_group.cpp
          transports.cpp ${name_source}
  USES base platform
  PRIVATE Threads::Threads)

if(PLUMB_ZEROMQ)
  target_sources(plumb_transport PRIVATE
    zeromq/closure.cpp zeromq/curve.cpp zeromq/socket.cpp zeromq/transport.cpp zeromq/zmtp.cpp)
  target_link_libraries(plumb_transport PRIVATE PkgConfig::zeromq "$<$<BOOL:${WIN32}>:iphlpapi;ws2_32>")
  target_compile_definitions(plumb_transport PRIVATE PLUMB_WITH_ZEROMQ)
endif()
if(PLUMB_MPI)
  target_sources(plumb_transport PRIVATE mpi/transport.cpp)
  target_link_libraries(plumb_transport PRIVATE PkgConfig::mpi)
  target_compile_definitions(plumb_transport PRIVATE PLUMB_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
