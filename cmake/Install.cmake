include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cellwarp)
set_target_properties(cellwarp_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

install(TARGETS cellwarp EXPORT cellwarp INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS cellwarp_cli)
if(TARGET cellwarp_cuda)
  install(TARGETS cellwarp_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/cellwarp TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

install(EXPORT cellwarp NAMESPACE cellwarp:: FILE cellwarpConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(cellwarpConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cellwarpConfigVersion.cmake DESTINATION ${package_folder})
