# What `cmake --install` puts where, and the Debian package of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS plumb plumbline EXPORT Plumbline INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES api/plumbline/plumbline.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/plumbline)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Plumbline)
install(EXPORT Plumbline NAMESPACE Plumbline:: FILE PlumblineTargets.cmake DESTINATION ${config_folder})
# Sources that build with one version build with all later ones.
write_basic_package_version_file(PlumblineConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/PlumblineConfig.cmake cmake/PlumblineTests.cmake
              ${PROJECT_BINARY_DIR}/PlumblineConfigVersion.cmake DESTINATION ${config_folder})

install(PROGRAMS ci/gpu DESTINATION ${CMAKE_INSTALL_DATADIR}/plumbline/ci)

set(doc_folder ${CMAKE_INSTALL_DATADIR}/doc/plumbline)
install(FILES CHANGELOG.md README.md LICENSE DESTINATION ${doc_folder})
install(FILES LICENSE DESTINATION ${doc_folder} RENAME copyright)  # Where Debian looks for it.
install(DIRECTORY docs examples DESTINATION ${doc_folder} PATTERN build EXCLUDE)
install(DIRECTORY reports DESTINATION ${doc_folder} FILES_MATCHING REGEX "/(README.md|report\\.[a-z]+|fuzz.json)$")
if(xgrammar_licences)
  install(DIRECTORY ${xgrammar_licences}/ DESTINATION ${doc_folder}/bundled)
endif()
if(PLUMB_ZEROMQ)
  install(FILES packaging/plumb-worker.service DESTINATION lib/systemd/system)
endif()

# plumb_install_output(FILE ARGUMENTS...) installs what plumb prints, as FILE below share/.
function(plumb_install_output file)
  set(output ${PROJECT_BINARY_DIR}/share/${file})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${output} COMMAND plumb ${ARGN} > ${output} DEPENDS plumb VERBATIM)
  target_sources(plumb_manual PRIVATE ${output})
  install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()

add_custom_target(plumb_manual ALL)
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No CMAKE_CROSSCOMPILING_EMULATOR, so no man page or completions")
else()
  plumb_install_output(man/man1/plumb.1 manual)
  plumb_install_output(bash-completion/completions/plumb completion bash)
  plumb_install_output(zsh/site-functions/_plumb completion zsh)
  plumb_install_output(fish/vendor_completions.d/plumb.fish completion fish)
endif()
add_custom_target(plumb_installables)
add_dependencies(plumb_installables plumb plumbline plumb_manual)

if(PROJECT_IS_TOP_LEVEL)
  include(packaging/debian/Package.cmake)
endif()
