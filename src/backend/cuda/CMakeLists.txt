file(GLOB sources CONFIGURE_DEPENDS *.cu *.cpp)

add_library(cellwarp_cuda MODULE ${sources})
target_include_directories(cellwarp_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cellwarp_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:-diag-suppress=554 --expt-relaxed-constexpr -lineinfo -Xptxas=-warn-spills>)
target_link_options(cellwarp_cuda PRIVATE LINKER:--no-undefined)
target_link_libraries(cellwarp_cuda PRIVATE
  cellwarp cellwarp_options fmt::fmt CUDA::cudart_static CUDA::cublas CUDA::cusparse)
set_target_properties(cellwarp_cuda PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
