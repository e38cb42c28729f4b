# Installs what find_package(lutd) reads, and defines lutd_export.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/lutd")
set(version_file "${PROJECT_BINARY_DIR}/lutdConfigVersion.cmake")
write_basic_package_version_file("${version_file}" COMPATIBILITY SameMajorVersion)
install(FILES "${version_file}" DESTINATION "${config_folder}")
# Under its real name, find_package would take the checkout for an installation.
install(FILES cmake/lutdConfig.cmake.in RENAME lutdConfig.cmake DESTINATION "${config_folder}")

# Installs the target lutd_NAME as lutd::NAME, which lutdConfig.cmake loads from NAME.cmake.
function(lutd_export name)
  set_target_properties(lutd_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS lutd_${name} EXPORT lutd_${name}
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT lutd_${name} NAMESPACE lutd:: FILE ${name}.cmake DESTINATION "${config_folder}")
endfunction()
