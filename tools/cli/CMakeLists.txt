file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

add_executable(cellwarp_cli ${sources})
set_target_properties(cellwarp_cli PROPERTIES OUTPUT_NAME cellwarp)
target_include_directories(cellwarp_cli PRIVATE .)
# Nothing here is hot, and this halves the time to compile it.
target_compile_options(cellwarp_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(cellwarp_cli PRIVATE
  cellwarp cellwarp_options CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
