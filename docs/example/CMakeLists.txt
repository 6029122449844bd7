cmake_minimum_required(VERSION 4.4)
project(informative_genes LANGUAGES CXX)

find_package(cellwarp 0.1 REQUIRED)

add_executable(informative_genes informative_genes.cpp)
target_link_libraries(informative_genes PRIVATE cellwarp::cellwarp)
