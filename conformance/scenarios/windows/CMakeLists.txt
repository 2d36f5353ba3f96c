# plumb.exe as users run it, under Wine. A test is one class of a script here.
set(PLUMB_LINUX_PROGRAM "" CACHE FILEPATH "A plumb for Linux, of the same source")
set(programs "PLUMB_WINDOWS=$<TARGET_FILE:plumb>;PLUMB_LINUX=${PLUMB_LINUX_PROGRAM};PYTHONDONTWRITEBYTECODE=1")
foreach(group program.Commands program.Interaction program.Past4GiB clusters.Clusters clusters.Report1
              downloads.Downloads engines.Engines devices.Vulkan devices.Media serving.Serving serving.Report3)
  set(python python3)
  if(group MATCHES "^serving")
    set(python ${CMAKE_CURRENT_SOURCE_DIR}/../serving/with_openai ${CMAKE_CURRENT_BINARY_DIR}/venv)
  endif()
  add_test(NAME windows.${group} COMMAND ${python} -m unittest ${group}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(windows.${group} PROPERTIES ENVIRONMENT "${programs}" TIMEOUT 1800)
endforeach()
