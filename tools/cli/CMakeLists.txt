file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set(program_sources hdf5_crashes.cpp main.cpp parser.cpp)
list(REMOVE_ITEM sources ${program_sources})

# The commands, which the Python package runs too.
add_library(cellwarp_commands OBJECT ${sources})
target_include_directories(cellwarp_commands PUBLIC .)
# Nothing here is hot, and this halves the time to compile it.
target_compile_options(cellwarp_commands PUBLIC $<$<CONFIG:Release>:-O1>)
target_link_libraries(cellwarp_commands PUBLIC
  cellwarp cellwarp_options fmt::fmt nlohmann_json::nlohmann_json)

add_executable(cellwarp_cli ${program_sources})
set_target_properties(cellwarp_cli PROPERTIES OUTPUT_NAME cellwarp)
target_link_libraries(cellwarp_cli PRIVATE cellwarp_commands CLI11::CLI11)
