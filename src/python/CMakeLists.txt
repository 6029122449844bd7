if(NOT SKBUILD)
  # `cellwarp report` needs only the package's Python files, and finds them beside the executable.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/cellwarp/python)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cellwarp
    ${PROJECT_BINARY_DIR}/share/cellwarp/python/cellwarp SYMBOLIC)
  install(DIRECTORY cellwarp DESTINATION share/cellwarp/python PATTERN __pycache__ EXCLUDE)
  return()
endif()

# The rest is the wheel, which pip builds through scikit-build-core.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE cellwarp_commands)

# The types of the commands' keyword arguments are written from the commands' own declarations.
set(keywords ${CMAKE_CURRENT_BINARY_DIR}/_keywords.pyi)
add_custom_command(OUTPUT ${keywords}
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/write_keywords.py
    $<TARGET_FILE_DIR:_core> ${keywords}
  DEPENDS _core write_keywords.py cellwarp/_options.py)
add_custom_target(cellwarp_keywords ALL DEPENDS ${keywords})

# GCC's C++ library is newer than most systems', and a second shared one would lose its symbols to
# the one that PyTorch loads. So each binary has a hidden copy. Only exceptions and plain values pass
# between the copies; a stream or a locale must not.
foreach(binary IN ITEMS cellwarp cellwarp_cli cellwarp_cuda _core)
  if(TARGET ${binary})
    target_link_options(${binary} PRIVATE
      -static-libstdc++ LINKER:--exclude-libs,libstdc++.a LINKER:-Bsymbolic-functions)
  endif()
endforeach()

# A wheel holds no symbolic links, so the library goes without a version in its name.
set_property(TARGET cellwarp PROPERTY VERSION)
set_property(TARGET cellwarp PROPERTY SOVERSION)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(cellwarp_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS _core DESTINATION cellwarp)
install(TARGETS cellwarp DESTINATION cellwarp/lib)
install(TARGETS cellwarp_cli DESTINATION cellwarp/bin)
install(FILES ${keywords} DESTINATION cellwarp)
if(TARGET cellwarp_cuda)
  # CUDA's libraries are never carried. NVIDIA's own wheels put them in site-packages/nvidia.
  set_property(TARGET cellwarp_cuda APPEND PROPERTY
    INSTALL_RPATH $ORIGIN/../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib)
  install(TARGETS cellwarp_cuda DESTINATION cellwarp/lib)
endif()
